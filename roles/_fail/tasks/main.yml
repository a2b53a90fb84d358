---
- name: Fail the hosts at fault
  ansible.builtin.import_tasks: at_fault.yml

# For where that has stopped nobody: in a user's block with a rescue on ansible-core 2.16, or under a user's `when`.
- name: Stop the other hosts
  ansible.builtin.fail:
    msg: "The run has failed on {{ __gpufleet_blame.failures_in_play | join(', ') }}, so this host stops too."
  when: __gpufleet_blame.failures_in_play | length > 0

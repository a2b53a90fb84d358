---
- name: Fail the hosts at fault
  ansible.builtin.fail:
    msg: "{{ __gpufleet_blame.failures_in_play[inventory_hostname] }}"
  when: inventory_hostname in __gpufleet_blame.failures_in_play
  # The other hosts may not have got their change either, so no later task may count on it.
  any_errors_fatal: true

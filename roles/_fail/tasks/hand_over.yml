---
- name: Note the hosts at fault  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __gpufleet_failures: "{{ __gpufleet_blame.failures }}"
  # A later play can choose its hosts only by the variables of a host whose name it knows.
  delegate_to: localhost
  delegate_facts: true
  run_once: true

---
- name: Note the hosts at fault  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __gpufleet_failures: "{{ __gpufleet_blame.failures }}"
  # A later play can choose its hosts only by the variables of a host whose name it knows.
  # The inventory may have localhost under another name, such as 127.0.0.1.
  delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
  delegate_facts: true
  run_once: true

---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Restore GPUs and nodes
  hosts: "{{ gpufleet_target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Restore GPUs and nodes
      ansible.builtin.import_role:
        name: gpufleet.yarn._out_of_service
        tasks_from: change
      vars:
        __gpufleet_action: restore

    - name: Fail the hosts at fault
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: at_fault

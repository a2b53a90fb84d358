---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Audit the GPU fleet
  hosts: "{{ gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  tasks:
    - name: Audit
      ansible.builtin.import_role:
        name: gpufleet.yarn.audit
        tasks_from: report

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

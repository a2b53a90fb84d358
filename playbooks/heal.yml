---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Heal the GPU fleet
  hosts: "{{ gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  tasks:
    - name: Heal
      ansible.builtin.import_role:
        name: gpufleet.yarn.heal
        # The role's tasks check the same variables, and this would be one more task on every host.
        rolespec_validate: false

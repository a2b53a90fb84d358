---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Drain nodes
  hosts: "{{ gpufleet_target }}"
  gather_facts: false
  tasks:
    - name: Drain nodes
      ansible.builtin.import_role:
        name: gpufleet.yarn.drain
        rolespec_validate: false

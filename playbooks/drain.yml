---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Drain nodes
  hosts: "{{ gpufleet_target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Drain nodes
      ansible.builtin.import_role:
        name: gpufleet.yarn.drain
        rolespec_validate: false

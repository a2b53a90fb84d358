---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Mark nodes unhealthy
  hosts: "{{ gpufleet_target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Mark nodes unhealthy
      ansible.builtin.import_role:
        name: gpufleet.yarn.mark_unhealthy
        rolespec_validate: false

---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Fence GPUs
  hosts: "{{ gpufleet_target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Fence GPUs
      ansible.builtin.import_role:
        name: gpufleet.yarn.fence
        rolespec_validate: false

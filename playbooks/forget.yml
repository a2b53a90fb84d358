---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Forget retired nodes or cards
  # A retired node may have left the inventory.
  hosts: "{{ gpufleet_target if gpufleet_gpus | default('') | string | trim not in ['', '[]'] else 'localhost,all' }}"
  gather_facts: false
  tasks:
    - name: Forget retired nodes or cards
      ansible.builtin.import_role:
        name: gpufleet.yarn.forget
        rolespec_validate: false

---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Resume heal, and reset its breaker
  # One task reaches the ResourceManagers' hosts by itself. Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Resume heal, and reset its breaker
      ansible.builtin.import_role:
        name: gpufleet.yarn.heal
        tasks_from: resume
        rolespec_validate: false

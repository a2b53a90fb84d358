---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Resume maintenance
  # One task reaches the ResourceManagers' hosts by itself. Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Resume maintenance
      ansible.builtin.import_role:
        name: gpufleet.yarn.maintain
        tasks_from: resume
        rolespec_validate: false

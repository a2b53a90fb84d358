---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Pause maintenance for the whole cluster
  # One task reaches the ResourceManagers' hosts by itself. Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Pause maintenance for the whole cluster
      ansible.builtin.import_role:
        name: gpufleet.yarn.maintain
        tasks_from: pause
        rolespec_validate: false

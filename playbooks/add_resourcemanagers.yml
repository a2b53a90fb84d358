---
- name: Add the ResourceManagers that a slice of the inventory lacks
  # Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Add the ResourceManagers
      ansible.builtin.import_tasks: tasks/add_resourcemanagers.yml

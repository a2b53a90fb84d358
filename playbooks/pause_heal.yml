---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Pause heal for the whole cluster
  # The work is delegated to the ResourceManagers' hosts. The others are named for a run under --limit.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Pause heal for the whole cluster
      ansible.builtin.import_role:
        name: gpufleet.yarn.heal
        tasks_from: pause
        rolespec_validate: false

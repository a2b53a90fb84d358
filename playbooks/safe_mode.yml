---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Safe mode
  # The work is delegated to the ResourceManagers' hosts. The others are named for a run under --limit.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Safe mode
      ansible.builtin.import_role:
        name: gpufleet.yarn.safe_mode
        rolespec_validate: false

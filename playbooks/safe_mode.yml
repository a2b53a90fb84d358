---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Safe mode
  # One task reaches the ResourceManagers' hosts by itself. Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Safe mode
      ansible.builtin.import_role:
        name: gpufleet.yarn.safe_mode
        tasks_from: verb

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

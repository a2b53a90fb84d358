---
- name: Complete a slice
  ansible.builtin.import_playbook: add_resourcemanagers.yml

- name: Smoke test
  # One task reaches the hosts that it needs by itself. Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Smoke test
      ansible.builtin.import_role:
        name: gpufleet.yarn.smoke_test
        tasks_from: job

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

---
- name: Complete a slice
  ansible.builtin.import_playbook: ../add_resourcemanagers.yml

- name: Check the target
  # Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Find the target among the workers  # noqa: run-once[task]
      gpufleet.yarn._operation:
        step: find
      run_once: true

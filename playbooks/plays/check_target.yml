---
- name: Check the target
  # Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Complete a slice
      ansible.builtin.import_tasks: ../tasks/add_resourcemanagers.yml

    - name: Find the target among the workers  # noqa: run-once[task]
      gpufleet.yarn._find_targets:
      run_once: true

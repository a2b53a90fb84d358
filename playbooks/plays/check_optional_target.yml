---
- name: Check the inventory
  ansible.builtin.import_playbook: check_inventory.yml

- name: Check the target
  # Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Find the target among the workers  # noqa: run-once[task]
      gpufleet.yarn._find_targets:
        target: "{{ gpufleet_target | default('', true) or gpufleet_nodemanagers | default('nodemanagers', true) }}"
      run_once: true

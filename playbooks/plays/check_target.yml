---
- name: Check the target
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Find the target among the workers
      gpufleet.yarn._operation:
        step: find

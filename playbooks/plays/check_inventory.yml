---
- name: Complete a slice
  ansible.builtin.import_playbook: ../add_resourcemanagers.yml

- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Find the NodeManagers
      ansible.builtin.assert:
        that: >-
          query('ansible.builtin.inventory_hostnames', gpufleet_nodemanagers | default('nodemanagers', true)) | length > 0
        quiet: true
        fail_msg: >-
          The inventory has no host in {{ gpufleet_nodemanagers | default('nodemanagers', true) }}.
          Put the workers in that group, or name yours with -e gpufleet_nodemanagers=GROUP.
      when: not gpufleet_sliced | default(false, true) | bool

    - name: Find the ResourceManagers' group
      ansible.builtin.assert:
        that: gpufleet_resourcemanagers | default('', true) in [''] + groups | list
        quiet: true
        fail_msg: >-
          The inventory has no group {{ gpufleet_resourcemanagers | default('') }}, which gpufleet_resourcemanagers names.

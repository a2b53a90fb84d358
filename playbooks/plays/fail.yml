---
- name: Fail the hosts at fault
  hosts: "{{ (hostvars | default({})).localhost.__gpufleet_failures | default({}) | list or ['!all'] }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Fail
      ansible.builtin.fail:
        msg: "{{ hostvars.localhost.__gpufleet_failures[inventory_hostname] }}"

---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Check the target
  # Under --limit, localhost alone would be skipped.
  hosts: "localhost,all"
  gather_facts: false
  tasks:
    - name: Find the target among the workers  # noqa: run-once[task]
      gpufleet.yarn._find_targets:
        target: "{{ gpufleet_target | default('', true) or gpufleet_nodemanagers | default('nodemanagers', true) }}"
      run_once: true

- name: Maintain nodes
  hosts: "{{ gpufleet_target | default('', true) or gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  tasks:
    - name: Maintain
      ansible.builtin.import_role:
        name: gpufleet.yarn.maintain
        tasks_from: rounds

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over
      vars:
        __gpufleet_blame: "{{ __gpufleet_round }}"

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

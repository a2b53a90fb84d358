---
- name: Check the inventory and the target
  ansible.builtin.import_playbook: plays/check_optional_target.yml

- name: Repair GPUs
  hosts: "{{ gpufleet_target | default('', true) or gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  tasks:
    - name: Repair GPUs
      ansible.builtin.import_role:
        name: gpufleet.yarn._rounds
      vars:
        __gpufleet_action: repair

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over
      vars:
        __gpufleet_blame: "{{ __gpufleet_round }}"

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

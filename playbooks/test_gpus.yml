---
- name: Check the target
  ansible.builtin.import_playbook: plays/check_target.yml

- name: Test GPUs
  hosts: "{{ gpufleet_target | default('!all', true) }}"
  gather_facts: false
  tasks:
    - name: Test GPUs
      ansible.builtin.import_role:
        name: gpufleet.yarn._rounds
      vars:
        __gpufleet_action: test_gpus

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over
      vars:
        __gpufleet_blame: "{{ __gpufleet_round }}"

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

---
- name: Test GPUs
  ansible.builtin.import_role:
    name: gpufleet.yarn._rounds
  vars:
    __gpufleet_action: test_gpus

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail
  vars:
    __gpufleet_blame: "{{ __gpufleet_round }}"

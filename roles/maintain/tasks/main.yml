---
- name: Maintain
  ansible.builtin.import_tasks: rounds.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail
  vars:
    __gpufleet_blame: "{{ __gpufleet_round }}"

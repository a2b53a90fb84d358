---
- name: Plan, and configure the ResourceManagers
  ansible.builtin.import_tasks: claim.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail
  vars:
    __gpufleet_blame: "{{ __configure_rollout }}"

---
- name: Empty the busy workers
  ansible.builtin.import_tasks: release.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

---
- name: Safe mode
  ansible.builtin.import_tasks: verb.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

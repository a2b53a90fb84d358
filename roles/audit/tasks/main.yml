---
- name: Audit
  ansible.builtin.import_tasks: report.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

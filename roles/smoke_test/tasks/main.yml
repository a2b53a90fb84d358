---
- name: Smoke test
  ansible.builtin.import_tasks: job.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

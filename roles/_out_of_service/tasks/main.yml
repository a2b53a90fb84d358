---
- name: Observe, claim, apply and release
  ansible.builtin.import_tasks: change.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

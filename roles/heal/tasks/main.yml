---
- name: Observe and claim
  ansible.builtin.import_tasks: claim.yml

- name: Apply and release
  ansible.builtin.import_tasks: apply.yml

- name: Fail
  ansible.builtin.import_role:
    name: gpufleet.yarn._fail

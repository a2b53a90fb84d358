---
- name: Run smoke_test
  ansible.builtin.import_playbook: gpufleet.yarn.smoke_test

---
- name: Run configure
  ansible.builtin.import_playbook: gpufleet.yarn.configure

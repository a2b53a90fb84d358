---
- name: Maintain
  ansible.builtin.import_playbook: gpufleet.yarn.maintain

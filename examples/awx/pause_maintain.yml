---
- name: Pause maintenance
  ansible.builtin.import_playbook: gpufleet.yarn.pause_maintain

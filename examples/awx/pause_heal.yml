---
- name: Run pause_heal
  ansible.builtin.import_playbook: gpufleet.yarn.pause_heal

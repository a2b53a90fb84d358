---
- name: Resume maintenance
  ansible.builtin.import_playbook: gpufleet.yarn.resume_maintain

---
- name: Run mark_unhealthy
  ansible.builtin.import_playbook: gpufleet.yarn.mark_unhealthy

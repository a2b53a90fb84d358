---
- name: Run safe_mode
  ansible.builtin.import_playbook: gpufleet.yarn.safe_mode

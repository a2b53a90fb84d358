---
- name: Run restore
  ansible.builtin.import_playbook: gpufleet.yarn.restore

---
- name: Run audit
  ansible.builtin.import_playbook: gpufleet.yarn.audit

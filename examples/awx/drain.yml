---
- name: Run drain
  ansible.builtin.import_playbook: gpufleet.yarn.drain

---
- name: Run heal
  ansible.builtin.import_playbook: gpufleet.yarn.heal

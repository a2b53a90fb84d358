---
- name: Run fence
  ansible.builtin.import_playbook: gpufleet.yarn.fence

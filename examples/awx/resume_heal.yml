---
- name: Run resume_heal
  ansible.builtin.import_playbook: gpufleet.yarn.resume_heal

---
- name: Repair GPUs
  ansible.builtin.import_playbook: gpufleet.yarn.repair

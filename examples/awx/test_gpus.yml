---
- name: Test GPUs
  ansible.builtin.import_playbook: gpufleet.yarn.test_gpus

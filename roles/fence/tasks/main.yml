---
- name: Fence GPUs
  ansible.builtin.import_role:
    name: gpufleet.yarn._out_of_service
  vars:
    __gpufleet_action: fence

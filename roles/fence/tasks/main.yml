---
- name: Fence GPUs
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: fence

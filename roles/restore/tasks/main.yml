---
- name: Restore GPUs and nodes
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: restore

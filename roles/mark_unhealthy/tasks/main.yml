---
- name: Mark nodes unhealthy
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: mark_unhealthy

---
- name: Forget retired nodes or cards
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: "{{ 'forget' if gpufleet_gpus | default('') | string | trim not in ['', '[]'] else 'forget_node' }}"

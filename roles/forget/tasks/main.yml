---
- name: Forget retired nodes  # noqa: run-once[task]
  gpufleet.yarn._forget_nodes:
  run_once: true
  when: not __forget_names_cards

- name: Forget retired cards
  ansible.builtin.import_role:
    name: gpufleet.yarn._out_of_service
  vars:
    __gpufleet_action: forget
  when: __forget_names_cards

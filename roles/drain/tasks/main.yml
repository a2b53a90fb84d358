---
- name: Drain nodes
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: drain

- name: Watch the drain  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: wait
    hosts: "{{ __service_claim.draining }}"
  delegate_to: "{{ __service_run.active }}"
  run_once: true
  when: not ansible_check_mode

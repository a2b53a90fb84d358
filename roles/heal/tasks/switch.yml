---
- name: Read
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: read

- name: Begin  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: begin
  run_once: true
  register: __service_run

- name: Lock
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: lock

- name: Decide  # noqa: run-once[task]
  gpufleet.yarn._heal:
    step: switch
    action: "{{ __heal_action }}"
  run_once: true
  register: __service_claim

- name: Write
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: write
  vars:
    __service_writes: "{{ __service_claim.writes }}"

- name: Report  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: end
  run_once: true

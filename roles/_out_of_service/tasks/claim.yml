---
- name: Lock
  ansible.builtin.import_tasks: visit_and_lock.yml

- name: Decide  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: "{{ __service_step }}"
    action: "{{ __service_action | default('') }}"
  run_once: true
  register: __service_claim

- name: Write
  ansible.builtin.import_tasks: write.yml
  vars:
    __service_writes: "{{ __service_claim.writes | default([]) }}"

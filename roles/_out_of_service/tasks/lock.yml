---
- name: Lock the ledger  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: lock
    run: "{{ __service_run.id }}"
  loop: "{{ __service_run.lock_order | default([]) }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __service_locked
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

---
- name: Write and unlock the ledger  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: write
    run: "{{ __service_run.id }}"
    write: "{{ item.write }}"
    # Within a loop, the registered result is the previous item's.
    abandon: "{{ __service_turn > 0 and not __service_written.written | default(false) }}"
  loop: "{{ __service_writes }}"
  loop_control:
    label: "{{ item.host }}"
    index_var: __service_turn
  delegate_to: "{{ item.host }}"
  run_once: true
  register: __service_written
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

---
# By delegation, so that it is done under --limit too. The next task tells of a host that fails.
- name: Read the ledger  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: read
  loop: "{{ __service_masters }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __service_read
  failed_when: false
  # Without this, run_once ends the play at an unreachable host.
  ignore_errors: true
  ignore_unreachable: true

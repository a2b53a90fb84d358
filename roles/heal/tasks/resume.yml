---
- name: Resume heal, and reset its breaker  # noqa: run-once[task]
  gpufleet.yarn._switch_heal:
    action: resume
  run_once: true

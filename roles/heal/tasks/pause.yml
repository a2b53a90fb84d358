---
- name: Pause heal for the whole cluster  # noqa: run-once[task]
  gpufleet.yarn._switch_heal:
    action: pause
  run_once: true

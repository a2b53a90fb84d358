---
- name: Pause maintenance for the whole cluster  # noqa: run-once[task]
  gpufleet.yarn._switch_maintain:
    action: pause
  run_once: true

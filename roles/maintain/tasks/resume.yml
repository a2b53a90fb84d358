---
- name: Resume maintenance  # noqa: run-once[task]
  gpufleet.yarn._switch_maintain:
    action: resume
  run_once: true

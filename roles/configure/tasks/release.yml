---
- name: Drain the workers that wait to be empty  # noqa: run-once[task]
  gpufleet.yarn._release_rollout:
  run_once: true
  register: __gpufleet_outcome

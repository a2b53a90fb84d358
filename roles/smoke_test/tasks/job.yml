---
- name: Run a GPU job, and check each container  # noqa: run-once[task]
  gpufleet.yarn._smoke_test:
  run_once: true
  register: __gpufleet_outcome

---
- name: Observe
  gpufleet.yarn._sweep:
  register: __gpufleet_swept

- name: Claim  # noqa: run-once[task]
  gpufleet.yarn._claim_heal:
  run_once: true
  register: __gpufleet_claimed

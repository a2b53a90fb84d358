---
- name: Carry it out on each ResourceManager  # noqa: run-once[task]
  gpufleet.yarn._safe_mode_cluster:
  run_once: true
  register: __gpufleet_outcome

- name: Keep each ResourceManager's result  # noqa: run-once[task]
  ansible.builtin.set_fact:
    gpufleet_safe_mode_result:
      changed: "{{ __gpufleet_outcome.changed }}"
      failed: "{{ __gpufleet_outcome.failures | length > 0 }}"
      results: "{{ __gpufleet_outcome.resourcemanagers | default([]) }}"
  run_once: true

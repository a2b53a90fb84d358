---
- name: Empty the busy workers, or sum up  # noqa: run-once[task]
  gpufleet.yarn._release_rollout:
  run_once: true
  register: __gpufleet_outcome

- name: Take the busy workers a step on
  ansible.builtin.include_tasks: busy_workers.yml
  when: __gpufleet_outcome.goes_on | default(false)

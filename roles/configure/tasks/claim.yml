---
# Every host is planned before any is changed.
- name: Plan each worker
  gpufleet.yarn.nodemanager_config:
    plan_only: true
    rm_knows_gpus: "{{ __configure_has_resourcemanagers }}"
  register: __configure_plan
  # The next task refuses the whole run for a host that has no plan, and names all such hosts at once.
  failed_when: false
  ignore_unreachable: true

- name: Plan the fleet, and configure the ResourceManagers  # noqa: run-once[task]
  gpufleet.yarn._claim_rollout:
  run_once: true
  register: __configure_rollout

- name: List the workers that change  # noqa: run-once[task]
  ansible.builtin.add_host:
    name: "{{ item }}"
    groups: __gpufleet_changing
    __gpufleet_batch_size: "{{ __configure_rollout.batch_size }}"
  loop: "{{ __configure_rollout.workers | default([]) }}"
  run_once: true
  changed_when: false

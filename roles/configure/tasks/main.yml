---
- name: Read
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: read

- name: Find the workers that have been emptied  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: begin_configure
  run_once: true
  register: __service_run

# Every host is planned before any is changed. The fleet's plan tells of those that cannot be.
- name: Plan each worker
  gpufleet.yarn.nodemanager_config:
    plan_only: true
    rm_knows_gpus: "{{ __configure_masters | length > 0 }}"
    order: "{{ __service_run.emptied[inventory_hostname] | default('') }}"
  register: __configure_plan
  failed_when: false
  ignore_unreachable: true

- name: Plan each ResourceManager  # noqa: run-once[task]
  gpufleet.yarn.resourcemanager_config:
    plan_only: true
  loop: "{{ __configure_masters }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __configure_master_plans
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

- name: Plan the fleet  # noqa: run-once[task]
  gpufleet.yarn.rollout_info:
    registered_as: __configure_plan
    resourcemanagers: "{{ __configure_master_plans.results | default([]) }}"
  run_once: true
  register: __configure_rollout

- name: Configure the ResourceManagers, the active one last  # noqa: run-once[task]
  gpufleet.yarn.resourcemanager_config:
    largest_node: "{{ __configure_rollout.largest_node }}"
    workers_types: "{{ __configure_rollout.resource_types }}"
  loop: "{{ __configure_rollout.resourcemanagers }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __configure_master
  # A loop goes on after a failure. Within it, the registered result is the previous item's.
  when: __configure_master is not defined or not (__configure_master is failed or __configure_master is skipped)

# A worker's restart would take a loan for the operator's override.
- name: Wait for safe mode to end  # noqa: run-once[task]
  gpufleet.yarn.safe_mode:
    safe_mode: wait
    safe_mode_threshold: {nodes: 0}
  loop: "{{ __configure_master.results | default([]) | selectattr('under_safe_mode') | map(attribute='item') }}"
  delegate_to: "{{ item }}"
  run_once: true
  when: not ansible_check_mode

- name: Readmit the workers that have been emptied
  when: __service_run.emptied | length > 0
  block:
    - name: Lift their exclusions
      ansible.builtin.import_role:
        name: gpufleet.yarn._service
        tasks_from: claim
      vars:
        __service_step: readmit

    - name: Stop if that failed  # noqa: run-once[task]
      gpufleet.yarn._operation:
        step: end
      run_once: true

- name: List the workers that change  # noqa: run-once[task]
  ansible.builtin.add_host:
    name: "{{ item }}"
    groups: __gpufleet_changing
    __gpufleet_batch_size: "{{ __configure_rollout.batch_size }}"
  loop: "{{ __configure_rollout.workers }}"
  run_once: true
  changed_when: false

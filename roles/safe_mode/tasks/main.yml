---
- name: Plan each ResourceManager  # noqa: run-once[task]
  gpufleet.yarn.safe_mode:
    plan_only: true
  loop: "{{ __safe_mode_masters }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __service_safe_mode_plans
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

# With one host down, the other can still be read, waited for and released.
- name: Stop before any change  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "Nothing was changed. {{ __safe_mode_complaints }}"
  run_once: true
  when: >-
    __safe_mode_masters | length == 0 or __safe_mode_reached | length == 0
    or (__safe_mode_others | length > 0 and __safe_mode_verb not in ['get', 'wait', 'leave'])

- name: Ask the workers that are not registered for their size  # noqa: run-once[task]
  gpufleet.yarn.node_service:
    action: report
    plan_only: true
  loop: "{{ __safe_mode_reached | map(attribute='unknown_workers') | flatten | unique }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __service_safe_mode_workers
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

- name: Carry it out, on the active ResourceManager last  # noqa: run-once[task]
  gpufleet.yarn.safe_mode:
  loop: >-
    {{ (__safe_mode_reached | rejectattr('safe_mode.ha_state', '==', 'ACTIVE')
        + __safe_mode_reached | selectattr('safe_mode.ha_state', '==', 'ACTIVE')) | map(attribute='item') }}
  loop_control:
    index_var: __safe_mode_turn
  delegate_to: "{{ item }}"
  run_once: true
  register: gpufleet_safe_mode_result
  # A loop goes on after a failure. Within it, the registered result is the previous item's.
  when: >-
    __safe_mode_turn == 0 or __safe_mode_verb in ['get', 'leave']
    or not (gpufleet_safe_mode_result is failed or gpufleet_safe_mode_result is skipped)

- name: Publish the result  # noqa: run-once[task]
  ansible.builtin.set_stats:
    data:
      gpufleet_artifact:
        playbook: safe_mode
        failed: "{{ __safe_mode_others | length > 0 }}"
        is_on: "{{ gpufleet_safe_mode_result.results[-1].safe_mode['on'] }}"
        is_armed: "{{ gpufleet_safe_mode_result.results[-1].safe_mode.armed }}"
    aggregate: false
  run_once: true

- name: Fail for the hosts that were left out  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __safe_mode_complaints }}"
  run_once: true
  # Only the active one's host knows whether jobs are parked.
  when: >-
    __safe_mode_others | length > 0
    and (__safe_mode_verb != 'wait' or gpufleet_safe_mode_result.results[-1].safe_mode.ha_state != 'ACTIVE')

---
- name: Read
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: read

- name: Sweep each worker
  gpufleet.yarn._sweep:
  register: __heal_sweep
  # A host that cannot be swept keeps its state, and is named in the report.
  failed_when: false
  ignore_unreachable: true

- name: Plan the fleet  # noqa: run-once[task]
  gpufleet.yarn._heal:
    step: preview
  run_once: true
  register: __service_run

- name: Act
  ansible.builtin.import_tasks: act.yml
  when: __service_run.has_work

- name: Report  # noqa: run-once[task]
  gpufleet.yarn._heal:
    step: report
  run_once: true
  register: __heal_report
  # The metrics must tell of a failure too.
  failed_when: false

- name: Publish the result  # noqa: run-once[task]
  ansible.builtin.set_stats:
    data: "{{ __heal_report.artifact }}"
    aggregate: false
  run_once: true
  when: __heal_report.artifact is defined

- name: Write the metrics  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: metrics
    write: "{{ __heal_report.metrics }}"
  loop: "{{ __service_run.lock_order }}"
  delegate_to: "{{ item }}"
  run_once: true
  when: __heal_report.metrics is defined and not ansible_check_mode

- name: Fail if anything went wrong  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __heal_report.msg }}"
  run_once: true
  when: __heal_report.msg is defined

---
- name: Drain the workers that wait to be empty
  when: __service_run.uses_ledger
  block:
    - name: End the drains that wait for nothing  # noqa: run-once[task]
      gpufleet.yarn.node_service:
        action: end_drain
      loop: "{{ __service_run.emptying }}"
      delegate_to: "{{ item }}"
      run_once: true

    - name: Claim
      ansible.builtin.import_role:
        name: gpufleet.yarn._service
        tasks_from: claim
      vars:
        __service_step: empty

    - name: Settle
      ansible.builtin.import_role:
        name: gpufleet.yarn._service
        tasks_from: settle

- name: Sum up  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: configured
  run_once: true
  register: __configure_outcome

- name: Publish the result  # noqa: run-once[task]
  ansible.builtin.set_stats:
    data: "{{ __configure_outcome.artifact }}"
    aggregate: false
  run_once: true
  when: __configure_outcome.artifact is defined

---
- name: Read
  ansible.builtin.import_tasks: read.yml

- name: Find the targets  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: begin
    action: "{{ __service_action }}"
  run_once: true
  register: __service_run

- name: Plan each target
  gpufleet.yarn.node_service:
    action: "{{ __service_action }}"
    plan_only: true
  when: inventory_hostname in __service_run.targets
  register: __service_plan
  failed_when: false
  ignore_unreachable: true

- name: Claim
  ansible.builtin.import_tasks: claim.yml
  vars:
    __service_step: claim

- name: Act
  ansible.builtin.import_tasks: act.yml

- name: End
  block:
    - name: Settle
      ansible.builtin.import_tasks: settle.yml
  always:
    - name: Publish the result  # noqa: run-once[task]
      ansible.builtin.set_stats:
        data: "{{ __service_outcome.artifact }}"
        aggregate: false
      run_once: true
      when: __service_outcome.artifact is defined

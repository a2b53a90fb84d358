---
- name: Look at the nodes whose claims have expired  # noqa: run-once[task]
  gpufleet.yarn.node_service:
    action: report
    plan_only: true
  loop: "{{ __service_run.expired | default([]) }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __service_visited
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true

- name: Lock
  ansible.builtin.import_tasks: lock.yml

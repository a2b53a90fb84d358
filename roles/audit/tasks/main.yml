---
- name: Audit each worker
  gpufleet.yarn.audit_info:
    compact: true
  register: __audit_host
  # A host that cannot be audited becomes a finding, and stays in the report.
  ignore_errors: true
  ignore_unreachable: true

# By delegation, so that it is done under --limit too.
- name: Audit each ResourceManager  # noqa: run-once[task]
  gpufleet.yarn.audit_rm_info:
    compact: true
  loop: "{{ groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: __audit_masters
  ignore_errors: true
  ignore_unreachable: true

- name: Report
  block:
    - name: Report on the fleet  # noqa: run-once[task]
      gpufleet.yarn.audit_report:
        registered_as: __audit_host
        resourcemanagers: "{{ __audit_masters.results | default([]) }}"
      run_once: true
      register: __audit_report
  always:
    - name: Publish the result  # noqa: run-once[task]
      ansible.builtin.set_stats:
        data: "{{ __audit_report.artifact }}"
        aggregate: false
      run_once: true
      when: __audit_report.artifact is defined

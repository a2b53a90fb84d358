---
- name: Audit each worker
  gpufleet.yarn.audit_info:
    compact: true
  register: __audit_host
  # A host that cannot be audited becomes a finding, and stays in the report.
  ignore_errors: true
  ignore_unreachable: true

- name: Audit the ResourceManagers, and report  # noqa: run-once[task]
  gpufleet.yarn._audit_cluster:
  run_once: true
  register: __gpufleet_outcome

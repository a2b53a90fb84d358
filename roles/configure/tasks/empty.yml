---
- name: Drain the workers that wait to be empty
  when: __service_run.uses_ledger
  block:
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

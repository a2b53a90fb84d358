---
- name: Settle the claims
  when: __service_claim.has_grants and not ansible_check_mode
  block:
    - name: Lock
      ansible.builtin.import_tasks: lock.yml

    - name: Enter what came of them  # noqa: run-once[task]
      gpufleet.yarn._operation:
        step: settle
      run_once: true
      register: __service_settled

    - name: Write
      ansible.builtin.import_tasks: write.yml
      vars:
        __service_writes: "{{ __service_settled.writes | default([]) }}"

- name: Report  # noqa: run-once[task]
  gpufleet.yarn._operation:
    step: end
    action: "{{ __service_action | default('') }}"
  run_once: true
  register: __service_outcome

---
- name: Lock
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: visit_and_lock

- name: Plan again, under the lock  # noqa: run-once[task]
  gpufleet.yarn._heal:
    step: claim
  run_once: true
  register: __service_claim

- name: Write
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
    tasks_from: write
  vars:
    __service_writes: "{{ __service_claim.writes | default([]) }}"

# One at a time, and with no task on the hosts that are well.
- name: Change the nodes  # noqa: run-once[task]
  gpufleet.yarn.node_service:
    order: "{{ __service_claim.orders[item] }}"
  loop: "{{ __service_claim.orders | default({}) | list }}"
  delegate_to: "{{ item }}"
  run_once: true
  when: __service_is_written
  register: __service_done
  ignore_errors: true
  ignore_unreachable: true

- name: Settle the claims
  when: __service_claim.has_grants
  block:
    - name: Lock
      ansible.builtin.import_role:
        name: gpufleet.yarn._service
        tasks_from: lock

    - name: Enter what came of them  # noqa: run-once[task]
      gpufleet.yarn._heal:
        step: settle
      run_once: true
      register: __service_settled

    - name: Write
      ansible.builtin.import_role:
        name: gpufleet.yarn._service
        tasks_from: write
      vars:
        __service_writes: "{{ __service_settled.writes | default([]) }}"

---
- name: Drain nodes
  ansible.builtin.import_role:
    name: gpufleet.yarn._service
  vars:
    __service_action: drain

- name: Watch the drain on each node
  gpufleet.yarn.node_service:
    action: end_drain
    until: "{{ __service_claim.until }}"
  when: inventory_hostname in __service_claim.draining and __service_plan.order is defined

# Also for the nodes that cannot be reached.
- name: Ask the ResourceManager  # noqa: run-once[task]
  gpufleet.yarn._ledger:
    step: wait
    hosts: "{{ __service_claim.draining.values() | list }}"
    until: "{{ __service_claim.until }}"
    must_end: "{{ __service_claim.waits }}"
  delegate_to: "{{ __service_run.active }}"
  run_once: true
  when: not ansible_check_mode

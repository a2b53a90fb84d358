---
- name: Change the node
  gpufleet.yarn.node_service:
    order: "{{ __service_claim.orders[inventory_hostname] }}"
  when:
    - inventory_hostname in __service_claim.orders
    - __service_is_written
  register: __service_done
  # Its claim must still be settled. The last task fails the run.
  ignore_errors: true
  ignore_unreachable: true

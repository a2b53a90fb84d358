---
- name: Empty
  block:
    - name: Empty the worker
      gpufleet.yarn._apply_change:
        assignment: "{{ __gpufleet_outcome.assignments[inventory_hostname] }}"
      when: inventory_hostname in __gpufleet_outcome.assignments
      register: __gpufleet_applied
  rescue:
    # The next round gives it YARN's own drain instead.
    - name: Go on
      ansible.builtin.meta: noop

- name: Configure the workers that are empty
  ansible.builtin.import_tasks: worker.yml
  when: inventory_hostname in __gpufleet_outcome.orders
  any_errors_fatal: true
  vars:
    __configure_turn: "{{ __gpufleet_outcome }}"

- name: Begin the next round
  ansible.builtin.include_tasks: round.yml
  when: __gpufleet_outcome.number % 20 != 0

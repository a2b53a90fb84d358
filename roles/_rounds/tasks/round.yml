---
- name: Observe
  gpufleet.yarn._sweep_target:
  when: not __gpufleet_round.goes_on | default(false) or inventory_hostname in __gpufleet_round.active
  register: __gpufleet_swept

- name: Claim  # noqa: run-once[task]
  gpufleet.yarn._claim_round:
    action: "{{ __gpufleet_action }}"
  run_once: true
  register: __gpufleet_round

- name: Change the nodes
  when: inventory_hostname in __gpufleet_round.assignments
  block:
    - name: Apply
      gpufleet.yarn._apply_heal:
        assignment: "{{ __gpufleet_round.assignments[inventory_hostname] }}"
      register: __gpufleet_applied
  rescue:
    # The host stays in the play, and the next Claim decides what its failure means.
    - name: Go on to the next round
      ansible.builtin.meta: noop

- name: Begin the next round
  ansible.builtin.include_tasks: round.yml
  when: __gpufleet_round.goes_on and __gpufleet_round.number % 20 != 0

---
- name: Observe
  gpufleet.yarn._observe_target:
    action: "{{ __gpufleet_action }}"
  register: __gpufleet_observed

- name: Claim  # noqa: run-once[task]
  gpufleet.yarn._claim_targets:
    action: "{{ __gpufleet_action }}"
  run_once: true
  register: __gpufleet_claimed

- name: Change the nodes
  block:
    - name: Apply
      gpufleet.yarn._apply_change:
        assignment: "{{ __gpufleet_claimed.assignments[inventory_hostname] }}"
      when: inventory_hostname in __gpufleet_claimed.assignments | default({})
      register: __gpufleet_applied
  rescue:
    # The host stays in the play, so that the role _fail can blame it and also stop the others.
    - name: Go on to Release
      ansible.builtin.meta: noop
  always:
    - name: Release  # noqa: run-once[task]
      gpufleet.yarn._release_targets:
        action: "{{ __gpufleet_action }}"
      run_once: true
      register: __gpufleet_outcome

---
- name: Change the nodes
  block:
    - name: Apply
      gpufleet.yarn._apply_heal:
        assignment: "{{ __gpufleet_claimed.assignments[inventory_hostname] }}"
      when: inventory_hostname in __gpufleet_claimed.assignments | default({})
      register: __gpufleet_applied
      throttle: 1
  rescue:
    # The host stays in the play, so that the role _fail can blame it and also stop the others.
    - name: Go on to Release
      ansible.builtin.meta: noop
  always:
    - name: Release  # noqa: run-once[task]
      gpufleet.yarn._release_heal:
      run_once: true
      register: __gpufleet_outcome

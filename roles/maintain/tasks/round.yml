---
- name: Observe
  gpufleet.yarn._observe_maintenance:
  when: not __gpufleet_round.goes_on | default(false) or inventory_hostname in __gpufleet_round.steps
  register: __gpufleet_seen

- name: Claim  # noqa: run-once[task]
  gpufleet.yarn._claim_maintenance:
  run_once: true
  register: __gpufleet_round

- name: Apply
  gpufleet.yarn._apply_maintenance:
    assignment: "{{ __gpufleet_round.steps[inventory_hostname] }}"
  when: inventory_hostname in __gpufleet_round.steps
  register: __gpufleet_stepped

- name: Run the site's tasks
  ansible.builtin.include_tasks: site_tasks.yml
  when: __gpufleet_stepped.runs_tasks | default(false)

- name: Begin the next round
  ansible.builtin.include_tasks: round.yml
  when: __gpufleet_round.goes_on and __gpufleet_round.number % 20 != 0

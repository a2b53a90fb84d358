---
# A round includes the next, in chains of 20, as in the role maintain.
- name: Begin a round
  ansible.builtin.import_tasks: round.yml

- name: Begin more rounds
  ansible.builtin.include_tasks: release.yml
  when: __gpufleet_outcome.goes_on | default(false)

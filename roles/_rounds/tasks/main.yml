---
# Ansible has no loop over several tasks, so a round includes the next. It slows down and fails as includes nest, so
# this file begins a new chain after every 20 rounds.
- name: Begin a round
  ansible.builtin.include_tasks: round.yml

- name: Begin more rounds
  ansible.builtin.include_tasks: main.yml
  when: __gpufleet_round.goes_on

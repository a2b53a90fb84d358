---
- name: Resume heal, and reset its breaker
  ansible.builtin.import_tasks: switch.yml
  vars:
    __heal_action: resume_heal

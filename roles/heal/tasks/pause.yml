---
- name: Pause heal for the whole cluster
  ansible.builtin.import_tasks: switch.yml
  vars:
    __heal_action: pause_heal

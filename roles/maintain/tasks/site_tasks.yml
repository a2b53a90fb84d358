---
- name: Run the site's tasks
  block:
    - name: Include gpufleet_maintain_tasks
      ansible.builtin.include_tasks: "{{ __gpufleet_round.tasks }}"

    # Or they would run at the end of the play, when the node is back at work.
    - name: Run their handlers
      ansible.builtin.meta: flush_handlers

    - name: Note that they have passed
      ansible.builtin.set_fact:
        __gpufleet_tasks:
          round: "{{ __gpufleet_round.number }}"
  rescue:
    - name: Note that they have failed
      ansible.builtin.set_fact:
        __gpufleet_tasks:
          round: "{{ __gpufleet_round.number }}"
          failed_task: "{{ ansible_failed_task.name | default('', true) or ansible_failed_task.action | default('?') }}"

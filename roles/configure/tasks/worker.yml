---
- name: Configure the worker
  gpufleet.yarn.nodemanager_config:
    rm_knows_gpus: "{{ __configure_turn.rm_knows_gpus }}"
    order: "{{ __configure_turn.orders[inventory_hostname] | default('') }}"
    canary: "{{ inventory_hostname in __configure_turn.canaries }}"
  register: __configure_worker

- name: Prove the canary
  when: __configure_worker.awaits_canary_tasks and not ansible_check_mode
  block:
    - name: Run the site's check on the canary
      ansible.builtin.include_tasks: "{{ __configure_turn.canary_tasks }}"
  rescue:
    - name: Roll the canary back
      gpufleet.yarn._end_trial:
        action: roll_back

- name: Keep the canary's settings
  gpufleet.yarn._end_trial:
    action: keep
  when: __configure_worker.awaits_canary_tasks and not ansible_check_mode

- name: Stop if the site's check could not run
  ansible.builtin.fail:
    msg: The canary did not restart, so the site's check has not run. Run again.
  when:
    - inventory_hostname in __configure_turn.canaries
    - inventory_hostname in __configure_turn.restarting and not __configure_worker.restarted

---
- name: Configure the worker
  gpufleet.yarn.nodemanager_config:
    rm_knows_gpus: "{{ __configure_rollout.rm_knows_gpus }}"
    order: "{{ __configure_rollout.emptied[inventory_hostname] | default('') }}"
  register: __configure_worker

- name: Run the site's check on the canary
  ansible.builtin.include_tasks: "{{ __configure_rollout.canary_tasks }}"
  when:
    - __configure_rollout.canary_tasks is truthy
    - inventory_hostname == __configure_rollout.workers[0]
    - __configure_worker.restarted and not ansible_check_mode

- name: Stop if the site's check could not run
  ansible.builtin.fail:
    msg: The canary did not restart, so the site's check has not run. Run again.
  when:
    - __configure_rollout.canary_tasks is truthy
    - inventory_hostname == __configure_rollout.workers[0]
    - __configure_plan.restarted and not __configure_worker.restarted

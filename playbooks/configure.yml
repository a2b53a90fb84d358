---
- name: Check the inventory
  ansible.builtin.import_playbook: plays/check_inventory.yml

- name: Plan every host, then configure the ResourceManagers
  hosts: "{{ gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Plan, and configure the ResourceManagers
      ansible.builtin.import_role:
        name: gpufleet.yarn.configure
        tasks_from: claim

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over
      vars:
        __gpufleet_blame: "{{ __configure_rollout }}"

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

- name: Configure one worker, then the others in batches
  hosts: "{{ groups.__gpufleet_changing | default(['!all']) }}"
  gather_facts: false
  any_errors_fatal: true
  serial:
    - 1
    - "{{ hostvars[groups.__gpufleet_changing[0]].__gpufleet_batch_size if '__gpufleet_changing' in groups else 1 }}"
  tasks:
    - name: Configure
      ansible.builtin.import_role:
        name: gpufleet.yarn.configure
        tasks_from: worker
        rolespec_validate: false

- name: Empty the busy workers, where that was asked for
  hosts: "{{ gpufleet_nodemanagers | default('nodemanagers', true) }}"
  gather_facts: false
  tasks:
    - name: Empty
      ansible.builtin.import_role:
        name: gpufleet.yarn.configure
        tasks_from: release

    - name: Hand over the failures
      ansible.builtin.import_role:
        name: gpufleet.yarn._fail
        tasks_from: hand_over

- name: Fail the hosts at fault
  ansible.builtin.import_playbook: plays/fail.yml

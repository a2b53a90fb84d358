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
        # The role's tasks check the same variables, and this would be one more task on every host.
        rolespec_validate: false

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
        tasks_from: empty
        rolespec_validate: false

---
- name: Pause heal for the whole cluster
  # The work is delegated to the ResourceManagers' hosts. A worker is named too, for a run under --limit.
  hosts: "localhost,{{ gpufleet_nodemanagers | default('nodemanagers') }}"
  gather_facts: false
  tasks:
    - name: Pause heal for the whole cluster
      ansible.builtin.import_role:
        name: gpufleet.yarn.heal
        tasks_from: pause
        rolespec_validate: false

---
- name: Add the ResourceManagers  # noqa: run-once[task]
  gpufleet.yarn._rejoin:
    name: "{{ item }}"
    group: "{{ __gpufleet_group }}"
    variables: "{{ __gpufleet_given[item] or {} if __gpufleet_given is mapping else {} }}"
  loop: "{{ __gpufleet_names | reject('in', groups[__gpufleet_group] | default([])) }}"
  run_once: true
  changed_when: false
  vars:
    __gpufleet_typed: "{{ gpufleet_resourcemanager_hosts | default([], true) }}"
    __gpufleet_given: >-
      {{ __gpufleet_typed | from_yaml if __gpufleet_typed is string and __gpufleet_typed is match('\s*[-[{]')
         else __gpufleet_typed }}
    __gpufleet_names: >-
      {{ __gpufleet_given.replace(',', ' ').split() if __gpufleet_given is string else __gpufleet_given | list }}
    __gpufleet_group: "{{ gpufleet_resourcemanagers | default('resourcemanagers', true) }}"

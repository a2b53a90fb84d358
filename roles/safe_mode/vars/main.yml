---
__safe_mode_masters: "{{ groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) }}"
__safe_mode_reached: "{{ __service_safe_mode_plans.results | selectattr('safe_mode', 'defined') }}"
__safe_mode_others: "{{ __service_safe_mode_plans.results | rejectattr('safe_mode', 'defined') }}"
__safe_mode_verb: "{{ gpufleet_safe_mode | default('get', true) | trim | lower }}"
__safe_mode_complaints: >-
  {{ __safe_mode_others | map(attribute='item') | zip(__safe_mode_others | map(attribute='msg')) | map('join', ': ')
     | join(' ') or 'The inventory has no host in the group resourcemanagers, or gpufleet_resourcemanagers.' }}

---
__service_masters: "{{ groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) }}"
__service_is_written: >-
  {{ __service_written.results | selectattr('written', 'defined') | selectattr('written') | length
     == __service_claim.writes | length }}

---
__service_masters: "{{ groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) }}"

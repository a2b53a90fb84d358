---
# Under state=absent they are left alone.
__configure_has_resourcemanagers: >-
  {{ gpufleet_state | default('') | lower | trim != 'absent'
     and groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) | length > 0 }}

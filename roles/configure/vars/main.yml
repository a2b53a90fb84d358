---
# Nothing is installed on a ResourceManager, so there is nothing to remove.
__configure_masters: >-
  {{ [] if gpufleet_state | default('') | lower | trim == 'absent'
     else groups[gpufleet_resourcemanagers | default('resourcemanagers', true)] | default([]) }}

---
# The result that names the hosts at fault.
__gpufleet_blame: "{{ __gpufleet_outcome }}"

---
# The result that tells a worker how it is to be configured.
__configure_turn: "{{ __configure_rollout }}"

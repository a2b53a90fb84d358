---
__forget_names_cards: "{{ gpufleet_gpus | default('') | string | trim not in ['', '[]'] }}"

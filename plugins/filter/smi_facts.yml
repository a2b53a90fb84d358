---
DOCUMENTATION:
  name: smi_facts
  short_description: The facts in a saved nvidia-smi XML
  description:
    - Gives what M(gpufleet.yarn.gpu_facts) would, as far as the XML alone tells. It has no kernel log, and so no Xids.
  options:
    _input:
      description: What C(nvidia-smi -q -x) printed.
      type: str
      required: true
  extends_documentation_fragment:
    - gpufleet.yarn._options.health
  version_added: 0.1.0
  author: The gpufleet.yarn developers

EXAMPLES: |
  - name: Judge a saved XML
    ansible.builtin.debug:
      msg: "{{ (lookup('ansible.builtin.file', 'gpu-07.xml') | gpufleet.yarn.smi_facts(expected_gpus=8)).verdict }}"

RETURN:
  _value:
    description: The same as the fact C(gpufleet_gpu).
    type: dict

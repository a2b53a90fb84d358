---
DOCUMENTATION:
  name: device_list
  short_description: GPUs as a value for allowed-gpu-devices
  description:
    - Gives the C(index:minor) pair of each GPU that has not failed. It knows nothing of fences and reservations.
    - It fails if no GPU is left, since Hadoop reads an empty value as C(auto), or if a pair is unknown.
  options:
    _input:
      description: The fact C(gpufleet_gpu), or a list of its C(gpus).
      type: raw
      required: true
  version_added: 0.1.0
  author: The gpufleet.yarn developers

EXAMPLES: |
  - name: Gather the GPUs
    gpufleet.yarn.gpu_facts:

  - name: Show the list without GPU 0
    ansible.builtin.debug:
      msg: "{{ ansible_facts.gpufleet_gpu.gpus | rejectattr('index', 'eq', 0) | gpufleet.yarn.device_list }}"

RETURN:
  _value:
    description: Such as C(0:1,1:2,3:0).
    type: str

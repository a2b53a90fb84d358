---
- name: What users write today
  hosts: nodemanagers
  gather_facts: false
  tasks:
    - name: Look for nvidia-smi
      ansible.builtin.stat:
        path: "{{ gpufleet_nvidia_smi }}"
        get_checksum: false
      register: program

    - name: Query the GPUs
      ansible.builtin.command: "{{ gpufleet_nvidia_smi }} -q -x"
      register: gpus
      changed_when: false

    - name: Read Hadoop's files
      ansible.builtin.slurp:
        src: "{{ gpufleet_conf_dir }}/{{ item }}"
      loop: [yarn-site.xml, resource-types.xml, container-executor.cfg]
      register: files

    - name: Read the mounts and the kernel log
      ansible.builtin.command: cat {{ gpufleet_host_root }}/proc/mounts {{ gpufleet_host_root }}/dev/kmsg
      register: system
      changed_when: false

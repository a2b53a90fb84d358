---
galaxy_info:
  author: The gpufleet.yarn developers
  description: Fails the hosts that a run of gpufleet.yarn has found at fault
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

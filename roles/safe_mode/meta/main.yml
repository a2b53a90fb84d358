---
galaxy_info:
  author: The gpufleet.yarn developers
  description: Park jobs until the cluster has the resources
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

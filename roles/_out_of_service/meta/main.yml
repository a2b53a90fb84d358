---
galaxy_info:
  author: The gpufleet.yarn developers
  description: The four tasks of fence, drain, mark_unhealthy, restore and forget
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

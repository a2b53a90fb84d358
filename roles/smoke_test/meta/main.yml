---
galaxy_info:
  author: The gpufleet.yarn developers
  description: Run a small GPU job through YARN
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []

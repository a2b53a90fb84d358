---
collections:
  # Your copy of this repository.
  - name: https://git.example.org/gpufleet/yarn.git
    type: git
    version: main

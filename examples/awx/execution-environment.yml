---
# For ansible-builder 3. The collection names its own Python and system packages.
version: 3
images:
  base_image:
    name: registry.example.org/base-with-python-3.12:latest
dependencies:
  ansible_core:
    package_pip: ansible-core>=2.16
  ansible_runner:
    package_pip: ansible-runner
  galaxy: collections/requirements.yml

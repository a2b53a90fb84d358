# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _rejoin
short_description: A private step that adds a host to the inventory
description:
  - Adds a ResourceManager that a slice of the inventory lacks. Its options may change.
options:
  name:
    description: The host.
    type: str
    required: true
  group:
    description: Its group.
    type: str
    required: true
  variables:
    description: Its variables.
    type: dict
    default: {}
extends_documentation_fragment:
  - gpufleet.yarn._options
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Add a ResourceManager
  gpufleet.yarn._rejoin:
    name: rm1.example.org
    group: resourcemanagers
"""

RETURN = r"""
add_host:
  description: The host that was added.
  returned: success
  type: dict
"""

# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _ledger
short_description: A private step of the roles, on a ResourceManager's host
description:
  - Reads, locks or writes the ledger and the exclude file, or watches a drain. Its options may change.
options:
  step:
    description: Which of those.
    type: str
    choices: [read, lock, write, wait, metrics]
    required: true
  run:
    description: The run that holds the lock.
    type: str
  write:
    description: What the controller has decided for this host.
    type: str
  abandon:
    description: Only unlock.
    type: bool
    default: false
  hosts:
    description: The nodes to watch.
    type: list
    elements: str
    default: []
  until:
    description: When to stop watching them.
    type: float
    default: 0
  must_end:
    description: Fail if they are still draining then.
    type: bool
    default: false
  metrics_dir:
    description: A directory on the ResourceManagers' hosts for heal's metrics, such as node_exporter's textfile one.
    type: str
extends_documentation_fragment:
  - gpufleet.yarn._options.changing
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.resourcemanager
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.manage_config
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Read the ledger
  gpufleet.yarn._ledger:
    step: read
"""

RETURN = r"""
view:
  description: What the host has, for the next step.
  returned: on reading and locking
  type: str
"""

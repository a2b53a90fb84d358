# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: resourcemanager_config
short_description: Configure a ResourceManager for GPUs
description:
  - Declares the GPU type, sets the dominant calculator and raises the maximum allocation.
  - It restarts the daemon only if that has work-preserving recovery or no live application, and no node drains.
    Otherwise it writes nothing, and says why.
options:
  largest_node:
    description: The GPUs of the largest node. Nodes that the ResourceManager has registered count too.
    type: int
  workers_types:
    description: The resource types that the workers declare, which are declared here too.
    type: list
    elements: str
    default: []
  rm_properties:
    description: Further settings for the ResourceManager. V(null) removes one.
    type: dict
    default: {}
  rm_recovery:
    description:
      - Turn on work-preserving recovery, so that applications outlive later restarts and failovers.
      - A store that would not last is replaced, by ZooKeeper under high availability and else by LevelDB.
    type: bool
    default: false
  allow_calculator_change:
    description: Consent to DominantResourceCalculator, with which vcores count for every job.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.yarn._options.changing
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.resourcemanager
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.configure
  - gpufleet.yarn._options.manage_config
  - gpufleet.yarn._options.planning
  - gpufleet.yarn._options.rm_restart
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Schedule up to eight GPUs for a container
  gpufleet.yarn.resourcemanager_config:
    largest_node: 8
    allow_calculator_change: true
"""

RETURN = r"""
under_safe_mode:
  description: Whether it was restarted under safe mode, as it is where that is armed.
  returned: success
  type: bool
restarted:
  description: Whether the daemon was started or restarted.
  returned: success
  type: bool
pending:
  description: Why a restart that is due must wait, or V(null).
  returned: success
  type: str
changed_files:
  description: The paths that were written or removed.
  returned: success
  type: list
  elements: str
notes:
  description: What a person should know, such as a GPU that was left out.
  returned: success
  type: list
  elements: str
effects:
  description: What the change means for all work, CPU jobs too.
  returned: success
  type: list
  elements: str
needs_consent:
  description: The variables that must be true for this change, and are not. If there is one, the task fails.
  returned: always
  type: list
  elements: str
values_to_set:
  description: Without O(manage_config), the settings that differ. V(null) is one to remove.
  returned: success
  type: dict
ha_state:
  description: V(ACTIVE) or V(STANDBY) before the change; V(null) if it did not run.
  returned: success
  type: str
lacks_active:
  description: Whether this one ran before the task, and no ResourceManager was active.
  returned: success
  type: bool
knows_gpus:
  description: Whether the cluster knows the GPU type afterwards.
  returned: success
  type: bool
"""

# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nodemanager_restart
short_description: Restart a NodeManager without losing work
description:
  - Restarts it with its files as they are, or starts it, if it would come up and keep its containers and their GPUs.
    Otherwise it leaves the restart pending and says why.
  - It waits for the ResourceManager to show the right count, and puts back any C(-updateNodeResource) override.
extends_documentation_fragment:
  - gpufleet.yarn._options.changing
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.nvidia_smi
  - gpufleet.yarn._options.health
  - gpufleet.yarn._options.expected_driver
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.nm_unit
  - gpufleet.yarn._options.nodemanager
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.killing
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Restart it if that loses nothing
  gpufleet.yarn.nodemanager_restart:
  register: restart
  failed_when: restart is failed or restart.pending is not none
"""

RETURN = r"""
restarted:
  description: Whether the daemon was started or restarted.
  returned: success
  type: bool
pending:
  description: Why a restart that is due must wait, or V(null).
  returned: success
  type: str
"""

# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _sweep
short_description: A private step of heal, on a worker
description:
  - Looks at one worker, and hands on its policy. Its result may change.
options:
  heal_enabled:
    description: Until it is set for a host, heal only reports its plan.
    type: bool
    default: false
  maintenance:
    description: Heal leaves the host alone, and the breaker does not count it.
    type: bool
    default: false
  heal_on_host_fault:
    description: What heal does at a fault of the whole host. V(unhealthy) kills its containers.
    type: str
    choices: [withdraw, drain, unhealthy]
    default: withdraw
  heal_confirm_sweeps:
    description: In how many sweeps in a row a signal that comes and goes must show.
    type: int
    default: 3
  heal_confirm_seconds:
    description: The least time that those sweeps must span.
    type: int
    default: 540
  heal_clean_sweeps:
    description: How many clean sweeps a GPU or host needs to return.
    type: int
    default: 3
  heal_clean_seconds:
    description: The least time that those sweeps must span.
    type: int
    default: 540
  heal_repeats:
    description: What heal has taken out this often in a week stays out until an operator restores it.
    type: int
    default: 3
extends_documentation_fragment:
  - gpufleet.yarn._options.changing
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.nvidia_smi
  - gpufleet.yarn._options.health
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.nm_unit
  - gpufleet.yarn._options.nodemanager
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.killing
  - gpufleet.yarn._options.manage_config
  - gpufleet.yarn._options.end_holder
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Sweep
  gpufleet.yarn._sweep:
"""

RETURN = r"""
sweep:
  description: What it found, for the next step.
  returned: success
  type: str
"""

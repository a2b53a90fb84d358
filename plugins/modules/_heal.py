# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _heal
short_description: A private step of heal, on the controller
description:
  - Plans and reports from what the earlier steps have registered. Its options may change.
options:
  step:
    description: Which step.
    type: str
    choices: [preview, claim, settle, report, switch]
    required: true
  action:
    description: Whether to pause or to resume.
    type: str
  heal_max_restarts:
    description: How many NodeManagers one run of heal may restart.
    type: int
    default: 5
  heal_breaker:
    description: Heal stops when more GPU nodes than this, and more than one, go bad within O(heal_breaker_seconds).
    type: str
    default: 10%
  heal_breaker_seconds:
    description: The time over which the breaker counts.
    type: int
    default: 3600
  heal_allow_last_gpu:
    description: Let heal take the cluster's last GPU, at which running jobs get errors.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.yarn._options
  - gpufleet.yarn._options.budget
  - gpufleet.yarn._options.request
  - gpufleet.yarn._options.report_dir
  - gpufleet.yarn._options.sliced
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Plan the fleet
  gpufleet.yarn._heal:
    step: preview
"""

RETURN = r"""
report:
  description: The report so far, for the next step.
  returned: on planning and settling
  type: str
"""

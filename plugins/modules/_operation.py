# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _operation
short_description: A private step of the roles, on the controller
description:
  - Decides from what the earlier steps have registered. Its options may change.
options:
  step:
    description: Which decision.
    type: str
    choices: [find, begin, claim, settle, end, begin_configure, readmit, empty, configured]
    required: true
  action:
    description: What the operator has asked for.
    type: str
  target:
    description:
      - The workers to fence, drain, mark or restore, as host patterns. It is required for those.
      - Give it with C(-e), since it chooses the play's hosts.
    type: list
    elements: str
  drain_deadline:
    description: Seconds after which a drain kills the work that is left. It needs an exclude file in XML.
    type: int
  drain_wait:
    description: Seconds to wait for a drain to end. Then the run fails, and the drain goes on. V(0) returns at once.
    type: int
    default: 0
  empty_nodes:
    description: Let C(configure) drain a node whose restart would kill its containers, and restart it in a later run.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.yarn._options
  - gpufleet.yarn._options.budget
  - gpufleet.yarn._options.request
  - gpufleet.yarn._options.sliced
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Check gpufleet_target
  gpufleet.yarn._operation:
    step: find
"""

RETURN = r"""
targets:
  description: The workers that match.
  returned: on finding and beginning
  type: list
  elements: str
"""

# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: safe_mode
short_description: Park new jobs until the cluster has the resources
description:
  - Carries out one verb on one ResourceManager's host. The role of the same name does so on all of them, in order.
  - With several ResourceManagers, prefer the role. It tells each host what the others have lent.
    It takes the active one last, but V(leave) begins with that one if the hold is in a mutable store.
  - A guard on the host lends, waits and releases, so a controller that dies cannot leave the cluster parked.
options:
  safe_mode:
    description: What to do.
    type: str
    choices: [get, enter, leave, wait, restart, arm, disarm]
    default: get
  safe_mode_threshold:
    description:
      - "What the running nodes must have, such as C({vcores: 8, memory: 16GB, yarn.io/gpu: 3})."
      - By default the one that is armed.
    type: raw
  safe_mode_timeout:
    description: Seconds after which safe mode ends, or V(wait) fails. By default the armed value, or 300.
    type: int
  safe_mode_startup_wait:
    description: The least start-up wait, in seconds, that V(arm) leaves the ResourceManager with.
    type: int
    default: 60
  plan_only:
    description: Only return the plan, print nothing, and report no change.
    type: bool
    default: false
extends_documentation_fragment:
  - gpufleet.yarn._options.changing
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.resourcemanager
  - gpufleet.yarn._options.rm_restart
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.manage_config
  - gpufleet.yarn._options.sliced
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Wait for three GPUs before submitting
  gpufleet.yarn.safe_mode:
    safe_mode: wait
    safe_mode_threshold: {yarn.io/gpu: 3}
    safe_mode_timeout: 600
"""

RETURN = r"""
safe_mode:
  description: The state afterwards, with the fields that docs/safe-mode.md lists.
  returned: success
  type: dict
notes:
  description: What a person should know, such as which jobs are not protected.
  returned: unless it waits
  type: list
  elements: str
"""

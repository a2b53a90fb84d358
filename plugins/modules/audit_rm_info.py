# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: audit_rm_info
short_description: Audit one ResourceManager
description:
  - Predicts the ResourceManager's next start, runs the rules about its files, and reads the cluster from its host.
extends_documentation_fragment:
  - gpufleet.yarn._options
  - gpufleet.yarn._options.host
  - gpufleet.yarn._options.daemon
  - gpufleet.yarn._options.access
  - gpufleet.yarn._options.resourcemanager
  - gpufleet.yarn._options.rm_url
  - gpufleet.yarn._options.version
  - gpufleet.yarn._options.rules
  - gpufleet.yarn._options.state_dir
  - gpufleet.yarn._options.compact
version_added: 0.1.0
author: The gpufleet.yarn developers
"""

EXAMPLES = r"""
- name: Audit each ResourceManager, for gpufleet.yarn.audit_report
  gpufleet.yarn.audit_rm_info:
  loop: "{{ groups.resourcemanagers }}"
  delegate_to: "{{ item }}"
  run_once: true
  register: masters
"""

RETURN = r"""
resourcemanager:
  description: Its entry in C(report.json), which C(docs/report.md) describes, with its C(findings).
  returned: success
  type: dict
cluster:
  description: What M(gpufleet.yarn.cluster_info) gives, or V(null) if no ResourceManager is active.
  returned: success
  type: dict
cluster_error:
  description: How each ResourceManager is.
  returned: when none is active
  type: str
cluster_locked:
  description: Whether one answered, but refused us.
  returned: when none is active
  type: bool
"""

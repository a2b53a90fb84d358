from __future__ import annotations

from typing import Any

from ..module_utils._options import END_HOLDER, MANAGE_CONFIG, NM_RESTART, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._heal.observe import sweep_node
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import pack

_POLICY: Spec = {
    "heal_enabled": {"type": "bool", "default": False},
    "maintenance": {"type": "bool", "default": False},
    "heal_on_host_fault": {"type": "str", "choices": ["withdraw", "drain", "unhealthy"], "default": "withdraw"},
    "heal_confirm_sweeps": {"type": "int", "default": 3},
    "heal_confirm_seconds": {"type": "int", "default": 540},
    "heal_clean_sweeps": {"type": "int", "default": 3},
    "heal_clean_seconds": {"type": "int", "default": 540},
    "heal_repeats": {"type": "int", "default": 3},
}


class ActionModule(FleetAction):
    spec = NM_RESTART | MANAGE_CONFIG | END_HOLDER | _POLICY

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        return {"sweep": pack(sweep_node(self.channel(options), options))}

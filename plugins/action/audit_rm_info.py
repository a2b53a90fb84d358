from __future__ import annotations

from typing import Any

from ..module_utils._options import ACCESS, DAEMON, HOST, RESOURCEMANAGER, RM_URL, RULES, STATE_DIR, VERSION
from ..plugin_utils._action import FleetAction, Result
from ..plugin_utils._report.master_entries import audit_master


class ActionModule(FleetAction):
    spec = HOST | DAEMON | ACCESS | RESOURCEMANAGER | RM_URL | VERSION | RULES | STATE_DIR

    def perform(self, options: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        return audit_master(self.channel(options), options)

from __future__ import annotations

from typing import Any

from ..module_utils._options import ACCESS, COMPACT, DAEMON, HOST, RESOURCEMANAGER, RM_URL, RULES, STATE_DIR, VERSION
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.resourcemanager_entries import audit_resourcemanager
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import pack


class ActionModule(FleetAction):
    task_only = frozenset(COMPACT)
    spec = COMPACT | HOST | DAEMON | ACCESS | RESOURCEMANAGER | RM_URL | VERSION | RULES | STATE_DIR

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        result = audit_resourcemanager(self.channel(options), options)
        return {"packed": pack(result)} if options["compact"] else result

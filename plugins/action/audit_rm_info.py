from __future__ import annotations

from typing import Any

from ..module_utils._options import COMPACT
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.resourcemanager_entries import AUDIT_RM_SPEC, audit_resourcemanager
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import pack


class ActionModule(FleetAction):
    spec = COMPACT | AUDIT_RM_SPEC

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        result = audit_resourcemanager(self.channel(options), options)
        return {"packed": pack(result)} if options["compact"] else result

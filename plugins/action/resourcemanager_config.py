from __future__ import annotations

from typing import Any

from ..module_utils._options import CONFIGURE, RM_RESTART, Spec
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.resourcemanager import configure_resourcemanager
from ..plugin_utils._output.results import Result
from ..plugin_utils._transaction.host_plan import retry_when_overtaken

_OWN: Spec = {
    "largest_node": {"type": "int"},
    "workers_types": {"type": "list", "elements": "str", "default": []},
    "rm_properties": {"type": "dict", "default": {}},
    "allow_calculator_change": {"type": "bool", "default": False},
}


class ActionModule(ChangingAction):
    spec = RM_RESTART | CONFIGURE | _OWN
    task_only = frozenset({"plan_only", "largest_node", "workers_types"})

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        host = self.channel(options)
        return retry_when_overtaken(host, options, lambda: configure_resourcemanager(host, options, dry_run=dry_run))

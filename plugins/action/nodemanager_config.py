from __future__ import annotations

from typing import Any

from ..module_utils._options import CONFIGURE, DRIVER_WAIT, ISOLATION, NM_RESTART, Spec
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.worker import configure_worker
from ..plugin_utils._output.results import Result
from ..plugin_utils._transaction.host_plan import retry_when_overtaken

_OWN: Spec = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "reserved_gpus": {"type": "list", "elements": "str"},
    "properties": {"type": "dict", "default": {}},
    "node_resources": {"type": "dict", "default": {}},
    "nm_port": {"type": "int", "default": 45454},
    "recovery_dir": {"type": "str"},
    "allow_executor_change": {"type": "bool", "default": False},
    "rm_knows_gpus": {"type": "bool", "default": False},
    "order": {"type": "str"},
}


class ActionModule(ChangingAction):
    spec = NM_RESTART | CONFIGURE | DRIVER_WAIT | ISOLATION | _OWN
    task_only = frozenset({"plan_only", "rm_knows_gpus", "order"})

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        host = self.channel(options)
        return retry_when_overtaken(host, options, lambda: configure_worker(host, options, dry_run=dry_run))

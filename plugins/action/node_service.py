from __future__ import annotations

from typing import Any

from ..module_utils._options import (
    DRIVER_WAIT,
    END_HOLDER,
    MANAGE_CONFIG,
    NM_RESTART,
    PLAN_ONLY,
    REQUEST,
    START_STOPPED,
    OptionError,
    Spec,
)
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._out_of_service.apply import change_node
from ..plugin_utils._out_of_service.drain import end_drain
from ..plugin_utils._out_of_service.run_state import who
from ..plugin_utils._output.results import Result
from ..plugin_utils._transaction.host_plan import retry_when_overtaken

_OWN: Spec = {
    "action": {
        "type": "str",
        "choices": ["fence", "drain", "mark_unhealthy", "restore", "forget", "report", "end_drain"],
    },
    "gpus": {"type": "list", "elements": "str"},
    "restore": {
        "type": "list",
        "elements": "str",
        "choices": ["fence", "drain", "unhealthy"],
        "default": ["fence", "drain", "unhealthy"],
    },
    "order": {"type": "str"},
    "until": {"type": "float"},
}


class ActionModule(ChangingAction):
    spec = NM_RESTART | MANAGE_CONFIG | DRIVER_WAIT | REQUEST | END_HOLDER | START_STOPPED | PLAN_ONLY | _OWN
    task_only = frozenset({"action", "order", "until", "plan_only"})

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        action, host = options["action"], self.channel(options)
        if action == "end_drain":
            name = self._task.delegate_to or task_vars["inventory_hostname"]
            return retry_when_overtaken(
                host,
                options,
                lambda: end_drain(host, options, lambda text: self.show([(f"{name}: {text}", None)]), dry_run=dry_run),
            )
        if not (options["order"] or options["plan_only"]):
            if action in (None, "drain"):
                raise OptionError("give an action; a drain needs the ResourceManagers' hosts, so use the role for it")
            if action in ("fence", "mark_unhealthy") and not options["force"]:
                raise OptionError(f"alone, this task cannot keep to the budget; use the role {action}, or set force")
        result = retry_when_overtaken(
            host, options, lambda: change_node(host, options, who(task_vars), dry_run=dry_run)
        )
        return result | {"would_change": result["changed"]} if options["plan_only"] else result

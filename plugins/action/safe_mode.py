from __future__ import annotations

import time
from typing import Any

from ..module_utils._options import MANAGE_CONFIG, PLAN_ONLY, RM_RESTART, SLICED, OptionError, Spec
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._out_of_service.run_state import RunState, report_in, who
from ..plugin_utils._output.lines import grouped
from ..plugin_utils._output.results import Result
from ..plugin_utils._output.safe_mode_text import described
from ..plugin_utils._safe_mode.verbs import await_safe_mode, change_safe_mode
from ..plugin_utils._transaction.host_plan import retry_when_overtaken

_OWN: Spec = {
    "safe_mode": {
        "type": "str",
        "choices": ["get", "enter", "leave", "wait", "restart", "arm", "disarm"],
        "default": "get",
    },
    "safe_mode_threshold": {"type": "raw"},
    "safe_mode_timeout": {"type": "int"},
    "safe_mode_startup_wait": {"type": "int", "default": 60},
}


class ActionModule(ChangingAction):
    spec = SLICED | RM_RESTART | MANAGE_CONFIG | PLAN_ONLY | _OWN
    task_only = frozenset({"plan_only"})

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        if options["sliced"] and options["safe_mode"] == "restart":
            raise OptionError("each slice would restart the ResourceManagers anew; run restart as one job")
        host, state = self.channel(options), RunState(task_vars)
        name = self._task.delegate_to or task_vars["inventory_hostname"]
        # What the role's earlier tasks found, if this is its last one.
        plans = [] if options["plan_only"] or not self._task._role else state.items("safe_mode_plans")
        before = next((plan for plan in plans if plan["item"] == name), {})

        def tell(lines: list[str]) -> None:
            self.show(list(grouped([(name, line) for line in lines], "")))

        if options["safe_mode"] == "wait" and not dry_run:
            return await_safe_mode(host, options, before.get("planned_at", time.time()), tell)
        reports = {
            str(item["item"]): report for item in state.items("safe_mode_workers") if (report := report_in(item))
        }
        workers = self._workers(task_vars) if options["safe_mode"] in ("enter", "restart", "arm") else {}

        def attempt() -> Result:
            return change_safe_mode(
                host, options, who(task_vars), lambda manager: manager.plan(workers, reports, before), dry_run=dry_run
            )

        result = attempt() if options["safe_mode"] in ("get", "wait") else retry_when_overtaken(host, options, attempt)
        if not options["plan_only"]:
            tell(list(described(result["safe_mode"])))
        return result | {"planned_at": time.time()}

    def _workers(self, task_vars: dict[str, Any]) -> dict[str, str]:
        names = self.matching_hosts(self._variable("gpufleet_nodemanagers", task_vars) or "nodemanagers", task_vars)
        return {name: str(task_vars["hostvars"][name].get("ansible_host", name)) for name in names}

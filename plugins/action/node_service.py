from __future__ import annotations

from functools import partial
from typing import Any

from ..module_utils._options import BUDGET_GUARD, PLAN_ONLY, OptionError, Spec
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.display import show_about
from ..plugin_utils._ansible.invocation import who
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.variables import is_forced_past
from ..plugin_utils._ledger.changes import NodeChange
from ..plugin_utils._out_of_service.apply import NODE_SPEC, REQUEST_SPEC, apply_change, change_node
from ..plugin_utils._out_of_service.drain import end_drain
from ..plugin_utils._output.results import Result, failed
from ..plugin_utils._records.documents import unpack

_OWN: Spec = {"order": {"type": "str"}, "until": {"type": "float"}}


class ActionModule(ChangingAction):
    spec = NODE_SPEC | REQUEST_SPEC | PLAN_ONLY | _OWN

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        action, host = options["action"], self.channel(options)
        if action == "end_drain":
            tell = partial(show_about, self.host_name(task_vars))
            return end_drain(host, options, options["until"] or 0, tell, dry_run=dry_run)
        if options["order"]:
            result = apply_change(host, options, unpack(NodeChange, options["order"]), dry_run=dry_run)
        elif action in (None, "drain") and not options["plan_only"]:
            raise OptionError("give an action; a drain needs the ResourceManagers' hosts, so use the role for it")
        elif action in ("fence", "mark_unhealthy") and not (
            is_forced_past(options, BUDGET_GUARD) or options["plan_only"]
        ):
            raise OptionError(f"alone, this task cannot keep to the budget; use the role {action}, or set force")
        else:
            result = change_node(host, options, who(task_vars), dry_run=dry_run)
            if result.get("stays_out") and not options["plan_only"]:
                result |= failed(result["stays_out"])
        return result | {"would_change": result["changed"]} if options["plan_only"] else result

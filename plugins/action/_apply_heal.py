from __future__ import annotations

from functools import partial
from typing import Any

from ..plugin_utils._ansible.action import ApplyingAction
from ..plugin_utils._ansible.display import show_about
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._heal.apply import APPLY_SPEC, Work, do_work
from ..plugin_utils._maintain.steps import REBOOT
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import unpack


class ActionModule(ApplyingAction):
    spec = APPLY_SPEC | {"assignment": {"type": "str", "required": True}}
    orders_reboot = False

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        work, tell = unpack(Work, options["assignment"]), partial(show_about, self.host_name(task_vars))
        self.orders_reboot = work.step is not None and work.step.kind == REBOOT
        return do_work(self.channel(options), options, work, tell, dry_run=dry_run)

    def answer(self, task_vars: dict[str, Any]) -> Result:
        result = super().answer(task_vars)
        # A host that goes down at once cannot confirm the order. The next look tells whether it got it.
        return {"changed": True} if self.orders_reboot and result.get("is_unreachable") else result

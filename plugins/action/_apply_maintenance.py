from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._shell import excerpt
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.display import show_about
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._maintain.snapshot import MAINTAIN_SPEC
from ..plugin_utils._maintain.steps import Step, take_step
from ..plugin_utils._output.acts import done
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import unpack

_KEPT = ("changed", "diff", "postponed", "runs_tasks")


class ActionModule(ChangingAction):
    spec = MAINTAIN_SPEC | {"assignment": {"type": "str", "required": True}}
    public_name = "node_service"

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        result = take_step(self.channel(options), options, unpack(Step, options["assignment"]))
        if result.get("acts"):
            show_about(self.host_name(task_vars), done(result["acts"]))
        return result

    def answer(self, task_vars: dict[str, Any]) -> Result:
        """Never fail: the host must stay in the play, and the next Claim decides what a failure means."""
        try:
            result = super().answer(task_vars)
        except AnsibleConnectionFailure as error:
            return {"failure": f"it cannot be reached: {excerpt(str(error))}", "is_unreachable": True}
        return {key: result[key] for key in _KEPT if key in result} | {
            "failure": result.get("failed") and result["msg"]
        }

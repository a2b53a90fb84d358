from __future__ import annotations

from functools import partial
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._options import Spec
from ..module_utils._shell import excerpt
from ..plugin_utils._ansible.action import ChangingAction
from ..plugin_utils._ansible.display import show_about
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ledger.claims import Assignment
from ..plugin_utils._out_of_service.apply import NODE_SPEC
from ..plugin_utils._out_of_service.run import apply
from ..plugin_utils._output.results import Result, failed
from ..plugin_utils._records.documents import unpack

_OWN: Spec = {"assignment": {"type": "str", "required": True}}
# Ansible prints a failed result whole, so it has only what Release needs.
_KEPT_ON_FAILURE = ("failed", "msg", "changed", "restarted", "is_settled")


class ActionModule(ChangingAction):
    spec = NODE_SPEC | _OWN
    public_name = "node_service"

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        assignment, tell = unpack(Assignment, options["assignment"]), partial(show_about, self.host_name(task_vars))
        return apply(self.channel(options), options, assignment, tell, dry_run=dry_run)

    def answer(self, task_vars: dict[str, Any]) -> Result:
        try:
            result = super().answer(task_vars)
        # As a failure, since Ansible would not run Release for a host that is unreachable.
        except AnsibleConnectionFailure as error:
            message = (
                f"The connection was lost. A change that has begun ends by itself; run again. {excerpt(str(error))}"
            )
            return failed(message) | {"is_unreachable": True}
        return {key: result[key] for key in _KEPT_ON_FAILURE if key in result} if result.get("failed") else result

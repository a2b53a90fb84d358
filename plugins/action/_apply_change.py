from __future__ import annotations

from functools import partial
from typing import Any

from ..plugin_utils._ansible.action import ApplyingAction
from ..plugin_utils._ansible.display import show_about
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ledger.claims import Assignment
from ..plugin_utils._out_of_service.apply import NODE_SPEC
from ..plugin_utils._out_of_service.run import apply
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import unpack


class ActionModule(ApplyingAction):
    spec = NODE_SPEC | {"assignment": {"type": "str", "required": True}}

    def change(self, options: Options, task_vars: dict[str, Any], *, dry_run: bool) -> Result:
        assignment, tell = unpack(Assignment, options["assignment"]), partial(show_about, self.host_name(task_vars))
        return apply(self.channel(options), options, assignment, tell, dry_run=dry_run)

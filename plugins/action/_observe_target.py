from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ObservingAction
from ..plugin_utils._ansible.invocation import who
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._out_of_service.run import OBSERVE_SPEC, observe
from ..plugin_utils._out_of_service.targets import TARGET_SPEC, find_targets
from ..plugin_utils._output.results import Result


class ActionModule(ObservingAction):
    spec = OBSERVE_SPEC | TARGET_SPEC
    public_name = "node_service"

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        if task_vars["inventory_hostname"] not in find_targets(Play(self, task_vars), options):
            return {"skipped": True}
        return observe(self.channel(options), options, who(task_vars))

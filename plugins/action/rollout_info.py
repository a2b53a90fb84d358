from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils._options import OptionError, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.rollout import plan_rollout
from ..plugin_utils._output.results import Result

_OWN: Spec = {
    "registered_as": {"type": "str", "required": True},
    "resourcemanagers": {"type": "list", "elements": "dict", "default": []},
}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = _OWN | {"canary_tasks": {"type": "path"}, "batch_size": {"type": "str", "default": "10%"}}
    task_only = frozenset(_OWN)

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        check = options["canary_tasks"] and Path(options["canary_tasks"]).absolute()
        if check and not check.is_file():
            raise OptionError(f"gpufleet_canary_tasks: there is no file {check} on the controller")
        batch_size = options["batch_size"].replace(" ", "")
        if not batch_size.removesuffix("%").isdecimal() or not int(batch_size.removesuffix("%")):
            raise OptionError(f"gpufleet_batch_size must be like 5 or 10%, not {options['batch_size']!r}")
        workers = {
            str(name): task_vars["hostvars"][name].get(options["registered_as"], {})
            for name in task_vars["ansible_play_hosts_all"]
        }
        rollout, lines = plan_rollout(workers, {str(plan["item"]): plan for plan in options["resourcemanagers"]})
        self.show([("", None), *lines, ("", None)])
        return rollout | {"canary_tasks": check and str(check), "batch_size": batch_size}

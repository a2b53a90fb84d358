from __future__ import annotations

from typing import Any

from ..module_utils._options import Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.display import show
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._configure.rollout import ROLLOUT_SPEC, plan_rollout, rollout_settings
from ..plugin_utils._output.results import Result

_OWN: Spec = {
    "registered_as": {"type": "str", "required": True},
    "resourcemanagers": {"type": "list", "elements": "dict", "default": []},
}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = ROLLOUT_SPEC | _OWN

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        play, settings = Play(self, task_vars), rollout_settings(options)
        workers = {name: play.result_of(name, options["registered_as"]) for name in play.hosts}
        managers = {str(plan["item"]): plan for plan in options["resourcemanagers"]}
        rollout, lines = plan_rollout(workers, managers, options, is_check_mode=play.is_check_mode)
        show([("", None), *lines, ("", None)])
        return rollout | settings

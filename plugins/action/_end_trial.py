from __future__ import annotations

from typing import Any

from ..module_utils._options import NM_RESTART
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.canary import end_trial
from ..plugin_utils._output.results import Result


class ActionModule(FleetAction):
    spec = NM_RESTART | {"action": {"type": "str", "choices": ["keep", "roll_back"]}}
    public_name = "nodemanager_config"

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        try:
            return end_trial(self.channel(options), options, has_passed=options["action"] == "keep")
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

from __future__ import annotations

from typing import Any

from ..module_utils._gpu.gather import SPEC, gather_gpu_facts
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._output.results import Result


class ActionModule(FleetAction):
    spec = SPEC

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        return gather_gpu_facts(self.channel(options), options)

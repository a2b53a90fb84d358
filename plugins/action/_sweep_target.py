from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ObservingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._heal.observe import sweep_node
from ..plugin_utils._heal.passes import ATTENDED_SWEEP_SPEC
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import pack


class ActionModule(ObservingAction):
    spec = ATTENDED_SWEEP_SPEC

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        return {"sweep": pack(sweep_node(self.channel(options), options, is_attended=True))}

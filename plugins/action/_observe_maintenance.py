from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ObservingAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._maintain.snapshot import MAINTAIN_SPEC, take_snapshot
from ..plugin_utils._output.results import Result
from ..plugin_utils._records.documents import pack


class ActionModule(ObservingAction):
    spec = MAINTAIN_SPEC
    public_name = "node_service"

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        return {"snapshot": pack(take_snapshot(self.channel(options), options))}

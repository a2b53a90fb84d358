from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._ledger.cluster_ledger import LEDGER_SPEC
from ..plugin_utils._maintain.rollout import ROLLOUT_SPEC
from ..plugin_utils._maintain.run import CLAIMED, claim
from ..plugin_utils._maintain.snapshot import MAINTAIN_SPEC
from ..plugin_utils._output.results import Result


class ActionModule(ClusterAction):
    spec = ROLLOUT_SPEC
    host_spec = LEDGER_SPEC | MAINTAIN_SPEC

    def answer(self, task_vars: dict[str, Any]) -> Result:
        self.opens_run = not task_vars.get(CLAIMED, {}).get("goes_on")
        return {"goes_on": False, "steps": {}} | super().answer(task_vars)

    def coordinate(self, play: Play, options: Options) -> Result:
        return claim(play, options)

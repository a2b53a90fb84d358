from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.action import ClusterAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._ansible.play import Play
from ..plugin_utils._heal.apply import APPLY_SPEC
from ..plugin_utils._heal.passes import ATTENDED_SWEEP_SPEC
from ..plugin_utils._ledger.cluster_ledger import LEDGER_SPEC
from ..plugin_utils._output.results import Result
from ..plugin_utils._repair.gpu_tests import GpuTestsJob
from ..plugin_utils._repair.repair import REPAIR_SPEC, RepairJob
from ..plugin_utils._repair.rounds import CLAIMED, claim

_JOBS = {job.playbook: job for job in (RepairJob, GpuTestsJob)}


class ActionModule(ClusterAction):
    spec = REPAIR_SPEC | {"action": {"type": "str", "choices": list(_JOBS)}}
    host_spec = LEDGER_SPEC | ATTENDED_SWEEP_SPEC | APPLY_SPEC

    def answer(self, task_vars: dict[str, Any]) -> Result:
        self.opens_run = not task_vars.get(CLAIMED, {}).get("goes_on")
        return {"goes_on": False, "assignments": {}} | super().answer(task_vars)

    def coordinate(self, play: Play, options: Options) -> Result:
        return claim(_JOBS[options["action"] or ""](play, options))

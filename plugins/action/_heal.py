from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

from ..module_utils._options import BUDGET, REPORT_DIR, REQUEST, SLICED, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.files import write_files
from ..plugin_utils._heal import report as heal
from ..plugin_utils._heal.report import of_heal
from ..plugin_utils._heal.run import Healing, flip_switch
from ..plugin_utils._out_of_service.run_state import RunState
from ..plugin_utils._output.artifact import published
from ..plugin_utils._output.results import Result, failed
from ..plugin_utils._records.documents import pack

_OWN: Spec = {
    "step": {"type": "str", "choices": ["preview", "claim", "settle", "report", "switch"], "required": True},
    "action": {"type": "str"},
}
_GUARDS: Spec = {
    "heal_max_restarts": {"type": "int", "default": 5},
    "heal_breaker": {"type": "str", "default": "10%"},
    "heal_breaker_seconds": {"type": "int", "default": 3600},
    "heal_allow_last_gpu": {"type": "bool", "default": False},
}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = SLICED | BUDGET | REPORT_DIR | REQUEST | _GUARDS | _OWN
    task_only = frozenset(_OWN)

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        state, step = RunState(task_vars), options["step"]
        if step == "switch":
            return flip_switch(state, options)
        healing = Healing(state, options, dry_run=self._task.check_mode)
        if step == "report":
            return self._report(healing, Path(options["report_dir"]), self.part(options, task_vars))
        return {"preview": healing.preview, "claim": healing.claim, "settle": healing.settle}[step]()

    def _report(self, healing: Healing, directory: Path, part: str | None) -> Result:
        report, errors = healing.outcome()
        errors += filter(None, [heal.stop_message(report), None if report["swept"] else "No host could be swept."])
        metrics = heal.metrics(report, int(time.time()), part or "all", succeeded=not errors)
        self.show([("", None), *heal.summary(report), ("", None)])
        try:
            write_files({"heal.json": json.dumps(report, indent=1) + "\n", **metrics}, directory)
        except OSError as error:
            errors.append(f"The reports cannot be written: {error}. Set gpufleet_report_dir.")
        told = published("heal", of_heal(report, failed=bool(errors)), part)
        return {"metrics": pack(metrics), "artifact": told, **(failed("\n".join(errors)) if errors else {})}

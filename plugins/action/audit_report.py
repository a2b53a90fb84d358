from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail

from ..module_utils._options import FAIL_ON, REPORT_DIR, RM_URL, SLICED, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.cluster import fleet_report
from ..plugin_utils._audit.document import of_audit
from ..plugin_utils._audit.files import write_reports
from ..plugin_utils._audit.results import collect_fleet
from ..plugin_utils._audit.terminal import summary
from ..plugin_utils._output.artifact import published
from ..plugin_utils._output.results import Result

_OWN: Spec = {
    "registered_as": {"type": "str", "required": True},
    "resourcemanagers": {"type": "list", "elements": "dict", "default": []},
}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = SLICED | FAIL_ON | RM_URL | _OWN | REPORT_DIR
    task_only = frozenset(_OWN)

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        report = fleet_report(collect_fleet(options, task_vars))
        self.show([("", None), *summary(report)])
        try:
            data, page = write_reports(report, Path(options["report_dir"]).absolute())
        except OSError as error:
            raise AnsibleActionFail(f"The reports cannot be written: {error}. Set gpufleet_report_dir.") from None
        self.show([(f"Reports: {page} and {data.name}", None), ("", None)])
        failure = self.failure("The audit of the fleet", report["totals"]["findings"], options["fail_on"])
        told = published("audit", of_audit(report, failed=bool(failure)), self.part(options, task_vars))
        return {"json": str(data), "html": str(page), "totals": report["totals"], "artifact": told, **(failure or {})}

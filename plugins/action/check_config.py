from __future__ import annotations

from collections import Counter
from typing import Any

from ..module_utils._options import FAIL_ON, ISOLATION, RULES, VERSION, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.display import show
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.directory_check import check_directory
from ..plugin_utils._audit.terminal import directory_summary
from ..plugin_utils._output.lines import findings_complaint
from ..plugin_utils._output.results import Result, failed

_OWN: Spec = {
    "config_dir": {"type": "path", "required": True},
    "daemons": {"type": "list", "elements": "str", "choices": ["nodemanager", "resourcemanager"]},
}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = VERSION | ISOLATION | RULES | FAIL_ON | _OWN

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        result = check_directory(options)
        show([("", None), *directory_summary(result), ("", None)])
        counts = Counter(item["severity"] for item in result["findings"])
        complaint = findings_complaint("The configuration", counts, options["fail_on"])
        return failed(complaint) if complaint else result

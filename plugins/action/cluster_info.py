from __future__ import annotations

from typing import Any

from ..module_utils._options import ACCESS, DAEMON, HOST, RESOURCEMANAGER, RM_URL, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._observe.resourcemanager import ask_cluster
from ..plugin_utils._output.results import Result

_OWN: Spec = {"live_maximum": {"type": "bool", "default": True}}


class ActionModule(FleetAction):
    spec = HOST | DAEMON | ACCESS | RESOURCEMANAGER | RM_URL | _OWN

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        return ask_cluster(self.channel(options), options, None, live_maximum=options["live_maximum"]).facts()

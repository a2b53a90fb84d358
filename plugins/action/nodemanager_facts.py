from __future__ import annotations

from typing import Any

from ..module_utils._options import ACCESS, DAEMON, HOST, NM_UNIT, NODEMANAGER, NVIDIA_SMI, VERSION
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._audit.entries import nodemanager_facts
from ..plugin_utils._observe.nodemanager import observe_worker
from ..plugin_utils._output.results import Result


class ActionModule(FleetAction):
    spec = HOST | NVIDIA_SMI | DAEMON | ACCESS | NM_UNIT | NODEMANAGER | VERSION

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        worker = observe_worker(self.channel(options), options, with_gpus=False)
        return {"ansible_facts": {"gpufleet_nodemanager": nodemanager_facts(worker, options)}}

from __future__ import annotations

from typing import Any

from ..module_utils._options import ACCESS, DAEMON, HOST, MANAGE_CONFIG, RESOURCEMANAGER, RESTART, RM_URL, VERSION, Spec
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._heal.metrics_files import write_metrics
from ..plugin_utils._ledger.cluster_state import ResourceManagerWrite
from ..plugin_utils._ledger.resourcemanager_host import read_resourcemanager, write_resourcemanager
from ..plugin_utils._out_of_service.drain_wait import await_drains
from ..plugin_utils._output.results import Result, failed
from ..plugin_utils._records.documents import pack, unpack

_OWN: Spec = {
    "step": {"type": "str", "choices": ["read", "lock", "write", "wait", "metrics"], "required": True},
    "run": {"type": "str"},
    "write": {"type": "str"},
    "until": {"type": "float", "default": 0},
    "must_end": {"type": "bool", "default": False},
    "abandon": {"type": "bool", "default": False},
    "hosts": {"type": "list", "elements": "str", "default": []},
}


class ActionModule(FleetAction):
    spec = HOST | DAEMON | ACCESS | RESOURCEMANAGER | RM_URL | VERSION | RESTART | MANAGE_CONFIG | _OWN
    spec |= {"metrics_dir": {"type": "str"}}
    task_only = frozenset(_OWN)

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        host, step, dry_run = self.channel(options), options["step"], self._task.check_mode
        if step in ("read", "lock"):
            return {
                "view": pack(
                    read_resourcemanager(host, options, options["run"] if step == "lock" and not dry_run else None)
                )
            }
        if step == "metrics":
            if options["metrics_dir"]:
                write_metrics(host, options["metrics_dir"], unpack(dict[str, str], options["write"] or ""))
            return {}
        return self._wait(options) if step == "wait" else self._write(options)

    def _write(self, options: Options) -> Result:
        write = ResourceManagerWrite() if options["abandon"] else unpack(ResourceManagerWrite, options["write"] or "")
        result = write_resourcemanager(
            self.channel(options), options, write, options["run"] or "", dry_run=self._task.check_mode
        )
        return result | {
            "written": not (options["abandon"] or result.get("failed")),
            "diff": result.get("diff", []) if self._task.diff else [],
        }

    def _wait(self, options: Options) -> Result:
        draining = await_drains(
            self.channel(options), options, options["hosts"], lambda text: self.show([(text, None)])
        )
        if draining and options["must_end"]:
            return failed("The drain goes on after gpufleet_drain_wait; run again to see its end.")
        self.show([("The drain goes on; run again to see its end" if draining else "The drain has ended", None)])
        return {"draining": draining}

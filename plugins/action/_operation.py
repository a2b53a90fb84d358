from __future__ import annotations

from typing import Any

from ..module_utils._options import BUDGET, REQUEST, SLICED, OptionError, Spec
from ..module_utils._shell import excerpt
from ..plugin_utils._ansible.action import FleetAction
from ..plugin_utils._ansible.options import Options
from ..plugin_utils._configure.steps import STEPS, configured
from ..plugin_utils._out_of_service import operation
from ..plugin_utils._out_of_service.run_state import RunState
from ..plugin_utils._output.artifact import of_changes, published
from ..plugin_utils._output.lines import WARNING, counted, grouped
from ..plugin_utils._output.results import Result, failed

_STEPS = ["find", "begin", "claim", "settle", "end", "begin_configure", "readmit", "empty", "configured"]
_OWN: Spec = {"step": {"type": "str", "choices": _STEPS, "required": True}, "action": {"type": "str"}}


class ActionModule(FleetAction):
    _requires_connection = False
    spec = SLICED | BUDGET | REQUEST | _OWN
    spec |= {
        "target": {"type": "list", "elements": "str"},
        "drain_deadline": {"type": "int"},
        "drain_wait": {"type": "int", "default": 0},
        "empty_nodes": {"type": "bool", "default": False},
    }
    task_only = frozenset(_OWN)

    def perform(self, options: Options, task_vars: dict[str, Any]) -> Result:
        state, step = RunState(task_vars), options["step"]
        if step == "find":
            typed = self._variable("gpufleet_target", task_vars)
            # The play takes it as a pattern, and would pass with no host.
            if isinstance(typed, str) and typed.lstrip().startswith(("[", "-")):
                raise OptionError("gpufleet_target is a host pattern: give several hosts as a,b, with no brackets")
            return {"targets": self._targets(options, task_vars)}
        if step == "begin":
            in_play = set(task_vars["ansible_play_hosts_all"])
            targets = self._targets(options, task_vars) if options["action"] else []
            return operation.begin(state, options) | {"targets": [name for name in targets if name in in_play]}
        if step == "configured":
            told = of_changes(configured(state), failed=False)
            return {"artifact": published("configure", told, self.part(options, task_vars))}
        if step == "end":
            result = self._end(state)
            told = of_changes(operation.served(state), failed="failed" in result)
            playbook = (options["action"] or "").removesuffix("_node")
            return result | {"artifact": published(playbook, told, self.part(options, task_vars))}
        return STEPS[step](state, options)

    def _targets(self, options: Options, task_vars: dict[str, Any]) -> list[str]:
        parts = [part.strip() for part in options["target"] or () if part.strip()]
        if not parts:
            raise OptionError("gpufleet_target is required: a host, several with commas, or a pattern")
        if options["action"] == "forget_node":
            return []

        def matches(pattern: str) -> list[str]:
            return self.matching_hosts(pattern, task_vars)

        workers = matches(self._variable("gpufleet_nodemanagers", task_vars) or "nodemanagers")
        known = set(workers)
        unknown = [part for part in parts if part[0] not in "!&" and known.isdisjoint(matches(part))]
        if unknown and not options["sliced"]:
            told = excerpt(", ".join(workers), 600)
            raise OptionError(
                f"gpufleet_target: no worker matches {', '.join(unknown)}. The workers are: {told}"
                + (". If this job is a slice, set gpufleet_sliced" if "awx_workflow_job_id" in task_vars else "")
            )
        return [name for name in matches(",".join(parts)) if name in known]

    def _end(self, state: RunState) -> Result:
        notes, errors = operation.outcome(state, dry_run=self._task.check_mode)
        self.show(list(grouped(notes, WARNING)))
        if errors:
            return failed("\n".join(errors))
        working_gpus_out = state.result("settled").get("spent")
        working_gpus_out = state.result("claim")["spent"] if working_gpus_out is None else working_gpus_out
        title = "Would be out of service" if self._task.check_mode else "Out of service"
        self.show([(f"{title} in the cluster: {counted(working_gpus_out, 'working GPU')}", None)])
        return {"working_gpus_out": working_gpus_out}

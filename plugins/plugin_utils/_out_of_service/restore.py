"""Restore: which marks an operator may lift, and starting a NodeManager that a drain has stopped."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...module_utils._gpu.facts import label, reasons
from ...module_utils._gpu.model import HostHealth
from ...module_utils._options import OptionError
from .._ledger.changes import NodeChange
from .._observe.node_state import faults_of
from .._records.node import HEAL, Marks
from .._transaction.host_plan import HostPlan, would_not_start
from .._transaction.nodemanager_restart import obstacle
from .planner import ChangePlanner, refusal


def restoring_change(
    named: Sequence[str] | None, kinds: Collection[str], marks: Marks, health: HostHealth, *, force: bool
) -> tuple[NodeChange, list[str]]:
    """Give the change that lifts what may be lifted, and say what stays out.

    `named` is None for every GPU. A GPU that is still bad stays out, which is an error if it was named.
    """
    uuids = [uuid for uuid in marks.fences if "fence" in kinds and (named is None or uuid in named)]
    bad = {uuid: faults for uuid in uuids if not force and (faults := faults_of(uuid, health))}
    labels = {each.gpu.uuid: label(each.gpu) for each in health.gpus}
    notes = [f"{labels.get(uuid, uuid)} stays fenced: {'; '.join(faults)}" for uuid, faults in bad.items()]
    lifts_withdrawal = bool(marks.withdrawal and "fence" in kinds and named is None)
    lifts_unhealthy = bool(marks.unhealthy and "unhealthy" in kinds and named is None)
    if fault := "" if force else "; ".join(dict.fromkeys(reasons(health.host_faults))):
        notes += [f"all GPUs stay withdrawn: {fault}"] if lifts_withdrawal else []
        lifts_withdrawal = False
        if lifts_unhealthy and marks.unhealthy and marks.unhealthy.owner == HEAL:
            notes.append(f"it stays unhealthy: {fault}")
            lifts_unhealthy = False
    notes = [f"{note}; gpufleet_force would restore it all the same" for note in notes]
    if named is not None and notes:
        raise OptionError(". ".join(notes))
    if named is not None and marks.withdrawal:
        notes.append("all GPUs stay withdrawn; restore without gpufleet_gpus ends that")
    change = NodeChange(
        lift=tuple(uuid for uuid in uuids if uuid not in bad),
        lift_withdrawal=lifts_withdrawal,
        lift_unhealthy=lifts_unhealthy,
        lift_drain="drain" in kinds and named is None,
        rewrite_gpu_list="fence" in kinds and marks.bars_any,
    )
    return change, notes


def plan_start(planner: ChangePlanner, plan: HostPlan) -> None:
    node, start = planner.node, planner.worker.startup
    if planner.worker.running and node.interrupted is None:
        if wait := planner.change.start and obstacle(node, planner.options, 0, readmitted=True):
            raise refusal(wait)
        if planner.change.overrides:
            planner.resize(plan, node.overrides(node.config)[0] | planner.change.overrides, before_the_record=True)
    elif planner.change.start or node.interrupted is not None:
        if start.will_start is False and start.cause:
            raise would_not_start(planner.daemon, start.cause)
        plan.restart = planner.restart(node.config, start)

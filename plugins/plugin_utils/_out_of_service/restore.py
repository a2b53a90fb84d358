"""Restore: which marks an operator may lift, and starting a NodeManager that a drain has stopped."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...module_utils._gpu.facts import reasons
from ...module_utils._gpu.model import HostHealth
from ...module_utils._options import OptionError
from .._ledger.changes import Order
from .._observe.node_state import faults_of
from .._records.node import HEAL, Marks


def restoring_order(
    named: Sequence[str] | None, kinds: Collection[str], marks: Marks, health: HostHealth, *, force: bool
) -> tuple[Order, list[str]]:
    """`named` is None for every GPU. A GPU that is still bad stays out, which is an error if it was named."""
    uuids = [uuid for uuid in marks.fences if "fence" in kinds and (named is None or uuid in named)]
    bad = {uuid: faults for uuid in uuids if not force and (faults := faults_of(uuid, health))}
    notes = [f"{uuid} stays fenced: {'; '.join(faults)}" for uuid, faults in bad.items()]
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
    order = Order(
        lift=tuple(uuid for uuid in uuids if uuid not in bad),
        lift_withdrawal=lifts_withdrawal,
        lift_unhealthy=lifts_unhealthy,
        lift_drain="drain" in kinds and named is None,
        relist="fence" in kinds and marks.bars_any,
    )
    return order, notes

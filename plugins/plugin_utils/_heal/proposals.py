"""What one node calls for, before the guards have their say."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from ...module_utils._cluster.node_state import YarnState
from ...module_utils._cluster.replies import ClusterNode
from ...module_utils._shell import excerpt
from .._emptying.exclusion import is_shrunk_and_busy, order_for
from .._ledger.changes import NodeChange
from .._ledger.draft import LedgerDraft
from .._output.lines import counted
from .._records.ledger import Entry
from .._records.memory import HOST, Cure, Fault, Streak
from .._records.node import HEAL, Mark, heals_claim, timestamp
from .faults import has_lasted, is_cured, mark_on, subjects
from .sweep import Policy, Sweep, SweptGpu

NEEDS = {
    Cure.RESET: "it needs a reset or a reboot first",
    Cure.REBOOT: "it needs a reboot first",
    Cure.OPERATOR: "it was taken out too often in one week, so only an operator can restore it",
    Cure.REPLACEMENT: "NVIDIA's advice is to replace it, so only an operator can restore it",
}


class Rank(IntEnum):
    """The worst first."""

    HOST_FAULT, GPU_FAULT, REPAIR, MILD_FAULT, DRAIN, GPU_RETURN, HOST_RETURN = range(7)


@dataclass(frozen=True)
class Proposal:
    rank: Rank
    # fence, withdraw, drain, mark_unhealthy, repair, return or take_in.
    kind: str
    subject: str
    text: str
    change: NodeChange
    restarts: bool = False
    obstacle: str | None = None


def evidence(fault: Fault) -> str:
    return excerpt("; ".join(fault.evidence.values()), 300)


def proposals(draft: LedgerDraft, host: str, sweep: Sweep) -> Iterator[Proposal]:
    entry, by, now = draft.entries[host], draft.run.by, draft.now
    for subject in subjects(entry, sweep):
        fault, mark = entry.memory.faults.get(subject.uuid), mark_on(entry, subject.uuid)
        if fault and subject.uuid == HOST and not (mark and (mark.owner == HEAL or entry.marks.withdrawal)):
            yield _for_host(draft, host, sweep, Mark(HEAL, by, timestamp(now), evidence(fault)))
        elif fault and not mark:
            yield _fence(subject, fault, sweep, Mark(HEAL, by, timestamp(now), evidence(fault)))
        elif fault and mark and mark.owner == HEAL:
            yield _return(entry, subject, fault, sweep, now)
        elif not mark:
            yield from _unconfirmed(entry, subject, sweep, now)
    yield from _repairs(entry, sweep, draft.cluster.nodes.get(host))
    yield from _unfinished_drain(draft, host, sweep)


def _for_host(draft: LedgerDraft, host: str, sweep: Sweep, mark: Mark) -> Proposal:
    entry, choice = draft.entries[host], sweep.policy.on_host_fault if sweep.is_running else "withdraw"
    if choice == "drain":
        obstacle = "someone else has drained it" if entry.drain and not entry.drain.returning else None
        change = NodeChange(HEAL, drain=mark, emptying=order_for(draft, host) if sweep.policy.shrinks else None)
        return Proposal(Rank.HOST_FAULT, "drain", HOST, f"drain it: {mark.reason}", change, False, obstacle)
    if choice == "unhealthy":
        obstacle = "someone else has marked it" if entry.marks.unhealthy else sweep.mark_obstacle
        text = f"mark it unhealthy: {mark.reason}"
        return Proposal(
            Rank.HOST_FAULT, "mark_unhealthy", HOST, text, NodeChange(HEAL, mark_unhealthy=mark), False, obstacle
        )
    restarts = sweep.is_running or sweep.cannot_start
    change = NodeChange(HEAL, withdraw=mark, rewrite_gpu_list=True)
    return Proposal(Rank.HOST_FAULT, "withdraw", HOST, f"withdraw all GPUs: {mark.reason}", change, restarts)


def _fence(gpu: SweptGpu, fault: Fault, sweep: Sweep, mark: Mark) -> Proposal:
    # One whose evidence has faded costs budget, or a false alarm could take out the fleet for free.
    is_proven = any(not symptom.comes_and_goes for symptom in gpu.symptoms)
    change = NodeChange(HEAL, fence={gpu.uuid: mark}, dead=(gpu.uuid,) if is_proven else (), rewrite_gpu_list=True)
    restarts = (gpu.is_offered and sweep.is_running) or sweep.cannot_start or sweep.drift_restarts
    rank = Rank.MILD_FAULT if fault.is_mild else Rank.GPU_FAULT
    return Proposal(
        rank, "fence", gpu.uuid, f"fence {gpu.label}: {mark.reason}", change, restarts, sweep.fence_obstacle
    )


def _return(entry: Entry, subject: SweptGpu, fault: Fault, sweep: Sweep, now: int) -> Proposal:
    policy, marks, obstacle = sweep.policy, entry.marks, None
    if fault.cure >= Cure.OPERATOR:
        obstacle = f"{NEEDS[fault.cure]} (serial number {fault.serial or 'unknown'}; {evidence(fault)})"
    elif not is_cured(fault, policy, now):
        obstacle = NEEDS.get(fault.cure, _progress(fault.clean, policy))
    text = f"return {subject.label}" + ("" if obstacle else ": it is well again")
    if subject.uuid != HOST:
        is_covered = marks.fences[subject.uuid].covers is not None
        text += ", but an operator's fence keeps it out" if is_covered and not obstacle else ""
        obstacle = obstacle or (
            "the host has a fault" if HOST in entry.memory.faults and not marks.withdrawal else None
        )
        restarts = sweep.is_running and not (marks.withdrawal or subject.is_offered or is_covered)
        change = NodeChange(HEAL, lift=(subject.uuid,), rewrite_gpu_list=True)
        return Proposal(Rank.GPU_RETURN, "return", subject.uuid, text, change, restarts, obstacle)
    withdrawal, unhealthy, drain = (
        heals_claim(mark) is not None
        for mark in (marks.withdrawal, marks.unhealthy, entry.drain.mark if entry.drain else None)
    )
    change = NodeChange(
        HEAL, lift_withdrawal=withdrawal, lift_unhealthy=unhealthy, lift_drain=drain, rewrite_gpu_list=withdrawal
    )
    return Proposal(Rank.HOST_RETURN, "return", HOST, text, change, sweep.is_running if withdrawal else drain, obstacle)


def _progress(clean: Streak | None, policy: Policy) -> str:
    sweeps = f"{clean.sweeps if clean else 0} of {policy.clean_sweeps} clean sweeps"
    return f"it has had {sweeps}, which must span {policy.clean_seconds} s"


def _unconfirmed(entry: Entry, subject: SweptGpu, sweep: Sweep, now: int) -> Iterator[Proposal]:
    policy, streaks = sweep.policy, entry.memory.streaks
    for symptom in subject.symptoms:
        if streak := streaks.get(f"{subject.uuid} {symptom.name}"):
            seen = (
                f"seen in {streak.sweeps} of {policy.confirm_sweeps} sweeps, which must span {policy.confirm_seconds} s"
            )
            text, kind = f"take out {subject.label}: {symptom.message}", "withdraw" if subject.uuid == HOST else "fence"
            yield Proposal(Rank.MILD_FAULT, kind, subject.uuid, text, NodeChange(HEAL), obstacle=seen)
    ready = streaks.get(f"{subject.uuid} ready")
    if ready and not entry.marks.withdrawal and HOST not in entry.memory.faults:
        # The card that it replaces goes from the record.
        gone = tuple(uuid for uuid, mark in entry.marks.fences.items() if uuid not in entry.gpus and mark.owner == HEAL)
        change = NodeChange(HEAL, lift=(subject.uuid,), forget=gone, rewrite_gpu_list=True)
        obstacle = None
        if not has_lasted(ready, policy.clean_sweeps, policy.clean_seconds, now):
            obstacle = _progress(ready, policy)
        text = f"take in {subject.label}, which is well and not on offer"
        yield Proposal(Rank.GPU_RETURN, "take_in", subject.uuid, text, change, sweep.is_running, obstacle)


def _repairs(entry: Entry, sweep: Sweep, node: ClusterNode | None) -> Iterator[Proposal]:
    def repair(text: str, change: NodeChange, restarts: bool) -> Proposal:
        return Proposal(Rank.REPAIR, "repair", HOST, text, change, restarts)

    rewrite_gpu_list, drain = NodeChange(HEAL, rewrite_gpu_list=True), entry.drain
    if sweep.report.unsettled:
        yield repair("finish a restart that was cut short", rewrite_gpu_list, True)
    elif entry.marks.waiting:
        yield repair("finish the pending fence", rewrite_gpu_list, sweep.drift_restarts)
    elif sweep.drift:
        yield repair(f"put the list right: {sweep.drift}", rewrite_gpu_list, sweep.drift_restarts)
    elif sweep.cannot_start and entry.marks.bars_any:
        yield repair("start the NodeManager with the GPUs that work", rewrite_gpu_list, True)
    elif sweep.report.is_record_lost:
        yield repair("rebuild its lost record from the ledger", rewrite_gpu_list, False)
    is_running = node is not None and node.state is YarnState.RUNNING
    own, present = heals_claim(entry.marks.unhealthy), entry.marks.unhealthy
    operators = present if present and present.owner != HEAL and sweep.lacks_unhealthy_file else None
    if is_running and (mark := own if own and sweep.symptoms else operators):
        text, change = "mark it unhealthy again: its mark is not in force", NodeChange(HEAL, mark_unhealthy=mark)
        yield Proposal(Rank.REPAIR, "repair", HOST, text, change, obstacle=sweep.mark_obstacle)
    if drain and drain.mark.owner == HEAL and drain.returning:
        yield repair("finish the return from a drain", NodeChange(HEAL, lift_drain=True), True)
    elif drain and drain.mark.owner == HEAL and is_running and not drain.shrinks:
        yield repair("drain it again: its exclusion is not in force", NodeChange(HEAL, drain=drain.mark), False)
    elif sweep.report.is_shrunk and drain is None:
        obstacle = "the ledger has no drain for it; if that is so at the next sweep too, run restore"
        yield Proposal(Rank.REPAIR, "repair", HOST, "return it from being shrunk", NodeChange(HEAL), obstacle=obstacle)


def _unfinished_drain(draft: LedgerDraft, host: str, sweep: Sweep) -> Iterator[Proposal]:
    """Take on each of heal's own drains, and each drain by shrinking, which goes on only when it is visited."""
    drain, node = draft.entries[host].drain, draft.cluster.nodes.get(host)
    if drain is None or drain.returning or not (drain.shrinks or drain.mark.owner == HEAL):
        return
    is_draining = node is not None and node.state is YarnState.DECOMMISSIONING and sweep.is_running
    if is_draining or (drain.shrinks and (not draft.excludes(host) or draft.cluster.state_of(host).is_admitted)):
        order = order_for(draft, host)
        waits = node and is_shrunk_and_busy(draft, host) and (is_draining or not order.is_overdue)
        obstacle = f"it waits for {counted(node.containers or 0, 'container')}" if node and waits else None
        yield Proposal(Rank.DRAIN, "drain", HOST, "finish its drain", NodeChange(HEAL, emptying=order), False, obstacle)

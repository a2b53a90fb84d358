"""One plan for the fleet: each proposal is approved, or withheld with a reason."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from ...module_utils._shell import excerpt
from .._ledger.budget import Share
from .._ledger.changes import NodeChange, marks_after
from .._ledger.draft import LedgerDraft
from .._ledger.exclusions import excluded_by_others, plan_exclusions
from .._output.results import Refusal
from .._records.ledger import Entry
from .._records.memory import HOST, Cure, Streak
from .._records.node import HEAL, MAINTAIN, OPERATOR, Mark, timestamp
from .faults import mark_on, remember
from .proposals import Proposal, Rank, proposals
from .sweep import Sweep

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 900, 6 * 3600


@dataclass(frozen=True)
class Guards:
    budget: Share
    max_restarts: int
    breaker: Share
    breaker_seconds: int
    allow_last_gpu: bool


@dataclass(frozen=True)
class Decision:
    host: str
    kind: str
    subject: str
    text: str
    # Why it is not taken.
    withheld: str | None = None


def plan_heal(
    draft: LedgerDraft, sweeps: Mapping[str, Sweep], guards: Guards, *, as_if_enabled: bool = False
) -> list[Decision]:
    wanted: list[tuple[Proposal, str, str]] = []
    decisions = []
    for name, sweep in sweeps.items():
        host = draft.observe(name, sweep.report)
        entry = draft.entries[host]
        if sweep.is_quiet and entry.is_plain and len(entry.gpus) == len(sweep.gpus):
            continue
        if reason := _why_left_alone(entry, sweep):
            uncounted = {subject: replace(fault, since=0) for subject, fault in entry.memory.faults.items()}
            draft.put(host, replace(entry, memory=replace(entry.memory, faults=uncounted)))
            decisions.append(Decision(name, "maintenance", HOST, "look after it", reason))
            continue
        # A node that was swept while it was out, and has returned since, has nothing to tell.
        is_outdated = sweep.report.is_shrunk and entry.drain is None
        entry = entry if is_outdated else replace(entry, memory=remember(entry, sweep, draft.now))
        draft.put(host, entry)
        if not (own := list(proposals(draft, host, sweep))):
            draft.put(host, replace(entry, memory=replace(entry.memory, failures=None)))
        wanted += [(proposal, name, host) for proposal in own]

    _watch_breaker(draft, guards)
    approval = _Approval(draft, guards, as_if_enabled) if wanted else None
    # Of equal faults, the oldest.
    for proposal, name, host in sorted(
        wanted, key=lambda each: (each[0].rank, _since(draft, each[2], each[0]), each[1])
    ):
        assert approval is not None
        decisions.append(
            Decision(
                name,
                proposal.kind,
                proposal.subject,
                proposal.text,
                approval.consider(proposal, name, host, sweeps[name]),
            )
        )
    return decisions


def _why_left_alone(entry: Entry, sweep: Sweep) -> str | None:
    if entry.maintenance and entry.drain:
        return f"it is under maintenance, in the rollout {entry.maintenance.rollout}"
    return "it is under maintenance" if sweep.policy.in_maintenance else None


def _since(draft: LedgerDraft, host: str, proposal: Proposal) -> int:
    fault = draft.entries[host].memory.faults.get(proposal.subject)
    return fault.since if fault else draft.now


def _watch_breaker(draft: LedgerDraft, guards: Guards) -> None:
    """Trip the breaker if too many nodes have gone bad.

    It counts nodes in the ledger, so the slices of a job add up.
    """
    switch = draft.switch
    start = max(draft.now - guards.breaker_seconds, switch.counts_from)
    bad = [entry for entry in draft.entries.values() if entry.memory.faults and _went_bad(entry, start)]
    if switch.tripped or len(bad) < 2:
        return
    nodes = sum(size > 0 for size in draft.sizes())
    if len(bad) > guards.breaker.of(nodes, 1):
        reason = f"{len(bad)} of {nodes} GPU nodes went bad within {guards.breaker_seconds} s, as by a shared cause"
        draft.set_switch(replace(switch, tripped=Mark(HEAL, draft.run.by, timestamp(draft.now), reason)))


def _went_bad(entry: Entry, start: int) -> bool:
    """Say whether a node has a fault since `start`.

    What an operator or a rollout has taken out, as for a driver's upgrade, does not count.
    """

    def is_operators(subject: str) -> bool:
        mark = mark_on(entry, subject)
        return mark is not None and mark.owner == OPERATOR

    recent = [subject for subject, fault in entry.memory.faults.items() if fault.since > start]
    is_maintained = entry.drain is not None and entry.drain.mark.owner == MAINTAIN
    return not (is_maintained or is_operators(HOST)) and not all(map(is_operators, recent))


def resume(draft: LedgerDraft) -> None:
    if draft.switch.tripped:
        # What was never acted on counts only if it still shows, and does not trip the breaker again.
        for host, entry in list(draft.entries.items()):
            faults = {
                subject: fault if mark_on(entry, subject) else replace(fault, cure=Cure.NOTHING)
                for subject, fault in entry.memory.faults.items()
            }
            draft.put(host, replace(entry, memory=replace(entry.memory, faults=faults)))
        # The time of the last fault, and not of this run, whose clock may be ahead.
        times = [fault.since for entry in draft.entries.values() for fault in entry.memory.faults.values()]
        draft.set_switch(replace(draft.switch, counts_from=max([draft.switch.counts_from, *times])))
    draft.set_switch(replace(draft.switch, paused=None, tripped=None))


def note_attempt(draft: LedgerDraft, host: str, failure: str | None) -> None:
    entry = draft.entries[host]
    memory = replace(entry.memory, failures=None)
    if failure:
        count = entry.memory.failures.sweeps if entry.memory.failures else 0
        memory = replace(memory.told(draft.now, f"heal failed: {failure}"), failures=Streak(count + 1, draft.now))
    draft.put(host, replace(entry, memory=memory))


class _Approval:
    def __init__(self, draft: LedgerDraft, guards: Guards, as_if_enabled: bool) -> None:
        self.draft, self.guards, self.as_if_enabled = draft, guards, as_if_enabled
        self.budget, self.working_gpus_out = draft.budget(guards.budget), draft.working_gpus_out()
        # Each node gets one change, and so one restart, for all of its proposals.
        self.changes: dict[str, NodeChange] = {}
        self.restarting: set[str] = set()
        self.unfenced: set[str] = set()

    def consider(self, proposal: Proposal, name: str, host: str, sweep: Sweep) -> str | None:
        change = _joined(self.changes.get(name), proposal.change)
        is_blocked = change.rewrite_gpu_list and self._is_blocked(host, sweep, change)
        change = replace(change, claims_whole_node=change.claims_whole_node or is_blocked)
        # After a failure the estimate may have been wrong, so the node's own check decides, if the guards allow that.
        wide = replace(change, claims_whole_node=True)
        if self.draft.entries[host].memory.failures and proposal.rank < Rank.GPU_RETURN and change.rewrite_gpu_list:
            change = change if self._guard(name, host, wide, restarts=False) else wide
        restarts = proposal.restarts and not (is_blocked and not sweep.cannot_start)
        reason = (
            proposal.obstacle
            or self._stop(host, sweep)
            or self._node_obstacle(proposal, name, host, sweep, change, is_blocked=is_blocked)
            or self._guard(name, host, change, restarts=restarts)
        )
        if reason:
            self.unfenced |= {name} if proposal.rank == Rank.GPU_FAULT else set()
            return reason
        self.working_gpus_out += self.draft.extra_gpus_out(host, change)
        self.restarting |= {name} if restarts else set()
        self.changes[name] = change
        self.draft.approve(name, host, change, overrides=sweep.report.overrides)
        return None

    def _is_blocked(self, host: str, sweep: Sweep, change: NodeChange) -> bool:
        """Say whether a container would hold GPUs both on and off the new list."""
        entry = self.draft.entries[host]
        marks = marks_after(entry.marks, change, ())
        if sweep.is_running and sweep.cannot_start and not entry.marks.waiting:
            return True
        if sweep.holdings is None:
            return any(gpu.is_offered == marks.bars(gpu.uuid) for gpu in sweep.gpus)
        split = any(len({marks.bars(uuid) for uuid in held}) > 1 for held in sweep.holdings)
        return split and not sweep.policy.ends_holder

    def _stop(self, host: str, sweep: Sweep) -> str | None:
        switch, failures = self.draft.switch, self.draft.entries[host].memory.failures
        if switch.tripped:
            return "the breaker has tripped"
        if switch.paused:
            return "heal is paused"
        if not (sweep.policy.is_enabled or self.as_if_enabled):
            return "gpufleet_heal_enabled is not set for it"
        if failures:
            due = failures.since + min(_FIRST_PAUSE_SECONDS * 2 ** min(failures.sweeps - 1, 8), _LONGEST_PAUSE_SECONDS)
            return (
                f"the last attempt on this node failed; the next is at {timestamp(due)}"
                if due > self.draft.now
                else None
            )
        return None

    def _node_obstacle(
        self, proposal: Proposal, name: str, host: str, sweep: Sweep, change: NodeChange, *, is_blocked: bool
    ) -> str | None:
        cluster, entry = self.draft.cluster, self.draft.entries[host]
        state, is_return = cluster.state_of(host), proposal.rank >= Rank.GPU_RETURN
        if (
            (proposal.change.rewrite_gpu_list or proposal.change.mark_unhealthy)
            and sweep.is_running
            and (state.is_excluded or (sweep.report.is_shrunk and not proposal.change.lift_drain))
        ):
            return "the node is draining"
        if proposal.change.emptying and not proposal.change.drain and change.changes_service:
            return "the node has another change first"
        if proposal.change.rewrite_gpu_list:
            if change.drain or change.mark_unhealthy:
                return "the whole node is being taken out"
            if reason := sweep.list_obstacle or (sweep.restart_obstacle if proposal.restarts else None):
                return reason
        if is_return and (change.withdraw or change.claims_whole_node or is_blocked):
            return (
                "a container holds GPUs that would be on and off the list" if is_blocked else "the node has a new fault"
            )
        gate = sweep.gate.without(entry.memory.waivers, sweep.boot)
        returns = is_return or proposal.change.lift_drain
        if returns and (reasons := gate.against_change(change, entry.marks, returns_node=change.lift_drain)):
            return f"it does not pass the gate: {excerpt('; '.join(reasons), 300)}"
        if is_blocked and entry.marks.waiting and proposal.kind == "repair" and not self.draft.registered(host):
            return f"it still waits: {entry.marks.waiting}"
        if proposal.rank == Rank.HOST_RETURN and name in self.unfenced and not state.is_excluded:
            return "a failed GPU on it is not fenced"
        if proposal.change.drain and excluded_by_others(cluster, host):
            return "someone else has excluded it"
        if proposal.change.drain or (proposal.change.lift_drain and not (sweep.report.is_shrunk and state.is_admitted)):
            try:
                plan_exclusions(
                    cluster, {host: None} if proposal.change.drain else {}, () if proposal.change.drain else {host}
                )
            except Refusal as refusal:
                return str(refusal)
        return None

    def _guard(self, name: str, host: str, change: NodeChange, *, restarts: bool) -> str | None:
        extra = self.draft.extra_gpus_out(host, change)
        if extra > 0 and self.working_gpus_out + extra > self.budget:
            return (
                f"it takes {extra} more working GPUs out, and {self.working_gpus_out} of the budget of {self.budget} "
                "are out or claimed (gpufleet_max_unavailable)"
            )
        if not self.guards.allow_last_gpu and self.draft.takes_last_gpu(host, change):
            return "it takes the cluster's last GPU, and running jobs would get errors (gpufleet_heal_allow_last_gpu)"
        if reason := self.draft.safe_mode_obstacle(host, change):
            return reason
        if restarts and name not in self.restarting and len(self.restarting) >= self.guards.max_restarts:
            return f"this run has its {self.guards.max_restarts} restarts (gpufleet_heal_max_restarts)"
        return None


def _joined(first: NodeChange | None, second: NodeChange) -> NodeChange:
    if first is None:
        return second
    parts = {}
    for name in (field.name for field in fields(NodeChange)):
        old, new = getattr(first, name), getattr(second, name)
        parts[name] = old | new if isinstance(old, dict) else old + new if isinstance(old, tuple) else old or new
    # A node that returns is emptied no further.
    return replace(NodeChange(**parts), emptying=None) if second.lift_drain else NodeChange(**parts)

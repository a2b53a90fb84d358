"""The guards: each proposal is approved and claimed, or withheld with a reason."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from ...module_utils._shell import excerpt
from .._ledger.budget import Share
from .._ledger.changes import NodeChange, marks_after
from .._ledger.draft import LedgerDraft
from .._ledger.exclusions import excluded_by_others, plan_exclusions
from .._maintain.plan import Patience, Wait
from .._output.results import Refusal
from .._records.node import timestamp
from .._records.repair import RESET
from .decisions import Decision, Proposal, Rank
from .sweep import Policy, Sweep

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 900, 6 * 3600


@dataclass(frozen=True)
class Guards:
    budget: Share
    max_restarts: int
    breaker: Share
    breaker_seconds: int
    allow_last_gpu: bool
    reboot_seconds: int = 1200
    # Of the guards of a reboot.
    forced_past: tuple[str, ...] = ()
    obeys_breaker: bool = True
    # For a mere plan, where no host has gpufleet_heal_enabled.
    as_if_enabled: bool = False


def why_stopped(draft: LedgerDraft, guards: Guards, host: str, policy: Policy) -> str | None:
    """Say why nothing at all may be done to this node."""
    switch, failures = draft.switch, draft.entries[host].memory.failures
    if switch.tripped and guards.obeys_breaker:
        return "the breaker has tripped"
    if policy.is_attended:
        return None
    if switch.paused:
        return "heal is paused"
    if not (policy.is_enabled or guards.as_if_enabled):
        return "gpufleet_heal_enabled is not set for it"
    if failures:
        due = failures.since + min(_FIRST_PAUSE_SECONDS * 2 ** min(failures.sweeps - 1, 8), _LONGEST_PAUSE_SECONDS)
        return f"the last attempt on this node failed; the next is at {timestamp(due)}" if due > draft.now else None
    return None


class Approval:
    def __init__(self, draft: LedgerDraft, guards: Guards) -> None:
        self.draft, self.guards = draft, guards
        self.budget, self.working_gpus_out = draft.budget(guards.budget), draft.working_gpus_out()
        # Each node gets one change, and so one restart, for all of its proposals.
        self.changes: dict[str, NodeChange] = {}
        self.restarting: set[str] = set()
        self.unfenced: set[str] = set()

    def decide(self, proposal: Proposal, name: str, host: str, sweep: Sweep) -> Decision:
        wait = self._consider(proposal, name, host, sweep)
        self.unfenced |= {name} if wait and proposal.rank == Rank.GPU_FAULT else set()
        decision = Decision(name, proposal.kind, proposal.subject, proposal.text)
        return replace(decision, withheld=wait.text, patience=wait.patience) if wait else decision

    def _consider(self, proposal: Proposal, name: str, host: str, sweep: Sweep) -> Wait | None:
        stop = why_stopped(self.draft, self.guards, host, sweep.policy)
        if proposal.obstacle:
            return Wait(proposal.obstacle, Patience.AS_ASKED if proposal.is_passing and not stop else Patience.NONE)
        if stop:
            return Wait(stop, Patience.NONE)
        if name in self.changes and not _can_be_joined(self.changes[name], proposal.change):
            return Wait("the node has another change first", Patience.AS_ASKED)
        change = _joined(self.changes.get(name), proposal.change)
        is_blocked = change.rewrite_gpu_list and self._is_blocked(host, sweep, change)
        change = replace(change, claims_whole_node=change.claims_whole_node or is_blocked)
        # The whole node is claimed, if the guards allow that, in two more cases. After a failure the estimate may have
        # been wrong, so the node's own check decides. And only an eviction before the restart can tell the job why.
        has_failed = self.draft.entries[host].memory.failures and proposal.rank < Rank.GPU_RETURN
        if (has_failed or proposal.change.evict) and change.rewrite_gpu_list and not change.needs_free_gpus:
            wide = replace(change, claims_whole_node=True)
            change = change if self._guard(name, host, wide, restarts=False) else wide
        restarts = proposal.restarts and not (is_blocked and not sweep.cannot_start)
        wait = self._wait_for_node(proposal, name, host, sweep, change, is_blocked=is_blocked) or self._guard(
            name, host, change, restarts=restarts
        )
        if wait:
            return wait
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
        staying = (held for held in sweep.holdings if change.evict.keys().isdisjoint(held))
        split = any(len({marks.bars(uuid) for uuid in held}) > 1 for held in staying)
        return split and not sweep.policy.ends_holder

    def _wait_for_node(
        self, proposal: Proposal, name: str, host: str, sweep: Sweep, change: NodeChange, *, is_blocked: bool
    ) -> Wait | None:
        if reason := self._passing_obstacle(proposal, host, sweep, change, is_blocked=is_blocked):
            return Wait(reason, Patience.AS_ASKED)
        entry, state = self.draft.entries[host], self.draft.cluster.state_of(host)
        if (
            (proposal.change.rewrite_gpu_list or proposal.change.mark_unhealthy)
            and sweep.is_running
            and (state.is_excluded or (sweep.report.is_shrunk and not proposal.change.lift_drain))
        ):
            return Wait("the node is draining", Patience.AS_ASKED if entry.drain else Patience.NONE)
        reason = self._lasting_obstacle(proposal, name, host, sweep, change)
        return Wait(reason, Patience.NONE) if reason else None

    def _passing_obstacle(
        self, proposal: Proposal, host: str, sweep: Sweep, change: NodeChange, *, is_blocked: bool
    ) -> str | None:
        entry = self.draft.entries[host]
        if proposal.change.emptying and not proposal.change.drain and change.changes_service:
            return "the node has another change first"
        if proposal.change.rewrite_gpu_list and (change.drain or change.mark_unhealthy):
            return "the whole node is being taken out"
        if proposal.rank >= Rank.GPU_RETURN and sweep.is_amid_reset:
            return "another GPU of the node is being reset"
        if proposal.rank >= Rank.GPU_RETURN and (change.withdraw or change.claims_whole_node or is_blocked):
            return (
                "a container holds GPUs that would be on and off the list" if is_blocked else "the node has a new fault"
            )
        if is_blocked and entry.marks.waiting and proposal.kind == "repair" and not self.draft.registered(host):
            return f"it still waits: {entry.marks.waiting}"
        return None

    def _lasting_obstacle(
        self, proposal: Proposal, name: str, host: str, sweep: Sweep, change: NodeChange
    ) -> str | None:
        cluster, entry = self.draft.cluster, self.draft.entries[host]
        state = cluster.state_of(host)
        if proposal.change.rewrite_gpu_list and (
            reason := sweep.list_obstacle or (sweep.restart_obstacle if proposal.restarts else None)
        ):
            return reason
        marks = marks_after(entry.marks, change, ())
        for gpu in (gpu for gpu in sweep.gpus if gpu.uuid in proposal.change.evict):
            if gpu.usage.is_available_to_yarn and not (marks.bars(gpu.uuid) and change.rewrite_gpu_list):
                return "the GPU is not fenced, so YARN would give it to the next container"
        gate = sweep.gate.without(entry.memory.waivers, sweep.boot)
        returns = proposal.rank >= Rank.GPU_RETURN or proposal.change.lift_drain
        if returns and (reasons := gate.against_change(change, entry.marks, returns_node=change.lift_drain)):
            return f"it does not pass the gate: {excerpt('; '.join(reasons), 300)}"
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

    def _guard(self, name: str, host: str, change: NodeChange, *, restarts: bool) -> Wait | None:
        if not (change.changes_service or change.drain or change.lift_drain or change.emptying):
            return None
        extra = self.draft.extra_gpus_out(host, change)
        if extra > 0 and self.working_gpus_out + extra > self.budget:
            text = (
                f"it takes {extra} more working GPUs out, and {self.working_gpus_out} of the budget of {self.budget} "
                "are out or claimed (gpufleet_max_unavailable)"
            )
            return Wait(text, Patience.NONE)
        if not self.guards.allow_last_gpu and self.draft.takes_last_gpu(host, change):
            text = "it takes the cluster's last GPU, and running jobs would get errors (gpufleet_heal_allow_last_gpu)"
            return Wait(text, Patience.NONE)
        if reason := self.draft.safe_mode_obstacle(host, change):
            return Wait(reason, Patience.NONE)
        if restarts and name not in self.restarting and len(self.restarting) >= self.guards.max_restarts:
            text = f"this run has its {self.guards.max_restarts} restarts (gpufleet_heal_max_restarts)"
            return Wait(text, Patience.QUEUED)
        return None


def _can_be_joined(first: NodeChange, second: NodeChange) -> bool:
    """A change has one owner, who may lift less than another. And a reset wants the node to itself."""
    kinds = [each.kind for each in (*first.operations, *second.operations)]
    return first.owner == second.owner and not (RESET in kinds and kinds[1:])


def _joined(first: NodeChange | None, second: NodeChange) -> NodeChange:
    if first is None:
        return second
    parts = {}
    for name in (field.name for field in fields(NodeChange)):
        old, new = getattr(first, name), getattr(second, name)
        parts[name] = old | new if isinstance(old, dict) else old + new if isinstance(old, tuple) else old or new
    # A node that returns is emptied no further.
    return replace(NodeChange(**parts), emptying=None) if second.lift_drain else NodeChange(**parts)

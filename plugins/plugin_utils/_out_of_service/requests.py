"""An operator's request over several nodes: approved whole, or refused whole."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ...module_utils._options import BUDGET_GUARD, THRESHOLD
from ...module_utils._shell import excerpt
from .._emptying.exclusion import exclusion_obstacle, order_for
from .._ledger.budget import Share, working_gpus_out
from .._ledger.changes import NodeChange, NodeReport
from .._ledger.draft import LedgerDraft
from .._ledger.holder import is_held_by_another
from .._output.lines import counted, host_list
from .._output.results import Refusal
from .._records.ledger import Entry
from .._records.node import HEAL, OPERATOR
from .._records.progress import REPAIR_ROLLOUT, Progress, Stage
from .restore import BY_FORCE


@dataclass(frozen=True)
class Request:
    change: NodeChange
    # None for a host that cannot be reached, which can still be drained.
    report: NodeReport | None
    address: str = ""
    # Whether the request changes anything on the node itself.
    changes: bool = True
    # Why the gate keeps the node from taking work, if it does.
    against_node: str | None = None


def approve_requests(
    draft: LedgerDraft,
    requests: Mapping[str, Request],
    share: Share,
    *,
    forced_past: Collection[str] = (),
    deadline: int | None = None,
    method: str | None = None,
) -> dict[str, str]:
    """Enter every request, or refuse them all. Give the reason of each node that stays in an operator's drain.

    `deadline` and `method` are for a drain.
    """
    kept_out: dict[str, str] = {}
    hosts = {name: _host(draft, name, request) for name, request in requests.items()}
    before, budget = draft.working_gpus_out(), draft.budget(share)
    for name, request in requests.items():
        host, change = hosts[name], request.change
        if request.report is None and change.drain is None:
            raise Refusal.because_of({name: "it cannot be reached"})
        if not (request.changes or change.drain):
            # The node is still visited where there is something to say of it.
            change = NodeChange(
                lift_drain=change.lift_drain,
                rewrite_gpu_list=change.rewrite_gpu_list and (change.claims_whole_node or change.lift_drain),
                is_forced=change.is_forced and change.lift_drain,
            )
        drain = draft.entries.get(host, Entry()).drain
        if change.lift_drain and request.against_node and (drain or draft.is_kept_out(host)):
            draft.notes.append((name, f"it stays drained: {request.against_node}; {BY_FORCE}"))
            kept_out |= {} if drain and drain.mark.owner == HEAL else {name: request.against_node}
            change = replace(change, lift_drain=False)
        progress = draft.entries.get(host, Entry()).maintenance
        if change.lift_drain and progress and _is_at_work(draft, progress, request):
            job = "heal or repair" if progress.rollout == REPAIR_ROLLOUT else "maintain"
            raise Refusal.because_of(
                {name: f"the rollout {progress.rollout} is at work on it; let {job} finish that first"}
            )
        if change.drain and _shrinks(draft, name, host, request, method):
            is_taken_over = drain is not None and drain.mark.owner != OPERATOR
            change = replace(change, emptying=order_for(draft, host, deadline, begins_anew=is_taken_over))
        if reason := draft.loan_obstacle(host, change):
            raise Refusal.because_of({name: reason})
        if THRESHOLD not in forced_past and (reason := draft.threshold_obstacle(host, change)):
            raise Refusal.because_of({name: f"{reason}; gpufleet_force_past=threshold would go below it"})
        unseen = request.report is None and host in draft.cluster.nodes and not draft.entries.get(host, Entry()).gpus
        draft.approve(
            name,
            host,
            change,
            deadline=deadline,
            weight=draft.cluster.nodes[host].gpus if unseen else 0,
            overrides=request.report.overrides if request.report else {},
        )
    total = draft.working_gpus_out()
    if total > before and total > budget and BUDGET_GUARD not in forced_past:
        others = [entry.name for entry in draft.cluster.ledger.nodes.values() if working_gpus_out(entry)]
        where = f" on {host_list(others)}" if others else ""
        raise Refusal(
            f"this would take {counted(total - before, 'more working GPU')} out of service. With the {before} already "
            f"out or claimed{where}, that is over the budget of {budget} (gpufleet_max_unavailable). Restore others "
            "first, raise the budget, or set gpufleet_force_past=budget"
        )
    return kept_out


def _is_at_work(draft: LedgerDraft, progress: Progress, request: Request) -> bool:
    """Say whether a rollout's step is under way on the node, or a reboot that it has ordered is yet to come."""
    identity = request.report.identity if request.report else None
    awaits_reboot = progress.stage == Stage.REBOOTING and identity is not None and identity.boot_id == progress.boot
    return awaits_reboot or is_held_by_another(progress.holder, draft.run, draft.now)


def _shrinks(draft: LedgerDraft, name: str, host: str, request: Request, method: str | None) -> bool:
    """Say whether a drain goes by shrinking. One that has begun keeps its method, unless another is asked for."""
    drain = draft.entries.get(host, Entry()).drain
    standing = drain if drain and not drain.returning else None
    if method == "exclude" or not (method or (standing and standing.shrinks)):
        return False
    if standing and not standing.shrinks:
        raise Refusal.because_of({name: "it already drains by exclusion; restore it first, or leave the method unset"})
    if request.report is None:
        raise Refusal.because_of({name: "it cannot be reached, which only gpufleet_drain_method=exclude allows"})
    if not standing and (reason := exclusion_obstacle(draft, host)):
        raise Refusal.because_of({name: reason})
    return True


def _host(draft: LedgerDraft, name: str, request: Request) -> str:
    host = draft.host_of(name, request.report.names if request.report else [request.address])
    if host is None and (request.change.drain or request.report is None):
        known = excerpt(", ".join(sorted(draft.cluster.nodes)), 600) or "none"
        raise Refusal.because_of({name: f"the ResourceManager does not know it. It knows: {known}"})
    return draft.observe(name, request.report) if request.report else str(host)

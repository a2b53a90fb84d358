"""`configure` on a busy cluster: empties the nodes whose restart would kill work, and readmits them once empty."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from .._emptying.exclusion import Need, advance, exclusion_obstacle, order_for
from .._emptying.occupancy import Occupancy
from .._ledger.budget import Share
from .._ledger.changes import NodeChange, NodeReport
from .._ledger.cluster_state import ClusterState
from .._ledger.draft import LedgerDraft
from .._records.node import CONFIGURE, Mark, timestamp


@dataclass
class EmptyingPlan:
    """Each by inventory name."""

    # The nodes that `empty_node` is to visit, and those that are out and can be configured.
    visits: dict[str, NodeChange] = field(default_factory=dict)
    restarts: dict[str, NodeChange] = field(default_factory=dict)
    # What each of the others waits for.
    waits: dict[str, str] = field(default_factory=dict)
    # Whether time alone can end one of those waits.
    may_move: bool = False


def our_drains(cluster: ClusterState, names: Collection[str]) -> dict[str, str]:
    """Give the ResourceManager's name for each of these nodes that `configure` has drained."""
    entries = cluster.ledger.nodes.items()
    return {
        each.name: host
        for host, each in entries
        if each.name in names and each.drain and each.drain.mark.owner == CONFIGURE
    }


def emptied_nodes(cluster: ClusterState, names: Collection[str]) -> dict[str, NodeChange]:
    """Give the change that readmits each node whose drain by `configure` has ended, by inventory name."""
    return {
        name: NodeChange(CONFIGURE, lift_drain=True, overrides=drain.overrides)
        for name, host in our_drains(cluster, names).items()
        if (drain := cluster.ledger.nodes[host].drain)
        and not cluster.state_of(host).is_live
        # After a failover, a node that is only shrunk is not listed either.
        and (host in cluster.excluded_by_us or drain.returning or not drain.shrinks)
    }


def readmit(draft: LedgerDraft, names: Collection[str]) -> None:
    for name, change in emptied_nodes(draft.cluster, names).items():
        draft.approve(name, str(draft.host_of(name, ())), change)


def plan_emptying(
    draft: LedgerDraft,
    reports: Mapping[str, NodeReport],
    occupancies: Mapping[str, Occupancy],
    waiting: Collection[str],
    share: Share,
    *,
    excludes: Collection[str],
    restarts_one: bool,
) -> EmptyingPlan:
    """Move on the drains of the nodes in `occupancies`, and begin those of the `waiting` ones as the budget allows.

    The nodes in `excludes` get YARN's own drain instead of being shrunk. With `restarts_one`, a canary goes alone.
    """
    plan, hosts = EmptyingPlan(), {name: draft.observe(name, report) for name, report in reports.items()}
    for name, occupancy in occupancies.items():
        drain = draft.entries[hosts[name]].drain
        if drain and drain.mark.owner == CONFIGURE and not (restarts_one and plan.restarts):
            _move_on(draft, plan, name, hosts[name], occupancy, is_excluded=name in excludes)

    room, largest = draft.budget(share) - draft.working_gpus_out(), max([1, *draft.sizes()])
    mark = Mark(CONFIGURE, draft.run.by, timestamp(draft.now), "to restart it once it is empty")
    for name in (name for name in waiting if draft.entries[hosts[name]].drain is None):
        host, report = hosts[name], reports[name]
        change = NodeChange(CONFIGURE, drain=mark, emptying=None if name in excludes else order_for(draft, host))
        # Or every node without GPUs would be drained at once.
        weight = 0 if set(report.gpus) - set(report.dead) else largest
        if (extra_gpus_out := draft.extra_gpus_out(host, change, weight)) > max(room, 0):
            plan.waits[name] = "it waits for its turn to be emptied, within gpufleet_max_unavailable"
        elif reason := draft.safe_mode_obstacle(host, change) or exclusion_obstacle(draft, host):
            plan.waits[name] = f"it is not emptied: {reason}"
        else:
            room -= extra_gpus_out
            draft.approve(name, host, change, weight=weight, overrides=report.overrides)
            if change.emptying:
                plan.visits[name] = draft.approved[name].change
            else:
                plan.waits[name], plan.may_move = "it is being emptied", True
    return plan


def _move_on(
    draft: LedgerDraft, plan: EmptyingPlan, name: str, host: str, occupancy: Occupancy, *, is_excluded: bool
) -> None:
    drain, order = draft.entries[host].drain, order_for(draft, host)
    assert drain is not None
    if drain.returning and occupancy.is_running:
        plan.waits[name] = "its return is unfinished; run restore"
        return
    if (is_excluded or not drain.shrinks) and not drain.returning and draft.cluster.state_of(host).is_admitted:
        draft.exclude(host)
        plan.waits[name], plan.may_move = "it is being emptied", True
        return
    need = Need.NOTHING if drain.returning else advance(draft, host, occupancy, order)
    if need is Need.VISIT:
        draft.approve(name, host, NodeChange(CONFIGURE, emptying=order_for(draft, host)))
        plan.visits[name] = draft.approved[name].change
    elif need is Need.WAIT or draft.excludes(host) != (host in draft.cluster.excluded_by_us):
        plan.waits[name] = f"it is being emptied, and waits for {occupancy.waits_for or 'its exclusion'}"
        plan.may_move = True
    else:
        draft.approve(name, host, NodeChange(CONFIGURE, lift_drain=True))
        plan.restarts[name] = NodeChange(
            CONFIGURE, lift_drain=True, overrides=drain.overrides, node=draft.approved[name].change.node
        )

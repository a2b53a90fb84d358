"""`configure` on a busy cluster: drains the nodes whose restart would kill work, and readmits them once empty."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils._cluster.node_state import YarnState
from .._ledger.budget import Share
from .._ledger.changes import NodeChange, NodeReport
from .._ledger.cluster_state import ClusterState
from .._ledger.draft import LedgerDraft
from .._records.node import CONFIGURE, Mark, timestamp


def emptied_nodes(cluster: ClusterState, names: Collection[str]) -> dict[str, NodeChange]:
    """Give the change that readmits each node whose drain by `configure` has ended, by inventory name."""
    return {
        entry.name: NodeChange(CONFIGURE, lift_drain=True, overrides=entry.drain.overrides)
        for host, entry in cluster.ledger.nodes.items()
        if entry.name in names
        and entry.drain
        and entry.drain.mark.owner == CONFIGURE
        and not cluster.state_of(host).is_live
    }


def has_our_drains(cluster: ClusterState) -> bool:
    return any(entry.drain and entry.drain.mark.owner == CONFIGURE for entry in cluster.ledger.nodes.values())


def still_draining(cluster: ClusterState) -> list[str]:
    return [
        entry.name
        for host, entry in cluster.ledger.nodes.items()
        if entry.drain and entry.drain.mark.owner == CONFIGURE and cluster.state_of(host) is YarnState.DECOMMISSIONING
    ]


def readmit(draft: LedgerDraft, names: Collection[str]) -> None:
    for name, change in emptied_nodes(draft.cluster, names).items():
        draft.approve(name, str(draft.host_of(name, ())), change)


def empty_nodes(draft: LedgerDraft, reports: Mapping[str, NodeReport], waiting: Collection[str], share: Share) -> None:
    hosts = {name: draft.observe(name, report) for name, report in reports.items()}
    room, largest = draft.budget(share) - draft.working_gpus_out(), max([1, *draft.sizes()])
    change = NodeChange(
        CONFIGURE, drain=Mark(CONFIGURE, draft.run.by, timestamp(draft.now), "to restart it once it is empty")
    )
    for name in waiting:
        host, report = hosts[name], reports[name]
        # Or every node without GPUs would be drained at once.
        weight = 0 if set(report.gpus) - set(report.dead) else largest
        if (extra_gpus_out := draft.extra_gpus_out(host, change, weight)) > max(room, 0):
            draft.notes.append((name, "it waits for its turn to be emptied, within gpufleet_max_unavailable"))
            continue
        if reason := draft.safe_mode_obstacle(host, change):
            draft.notes.append((name, f"it is not emptied: {reason}"))
            continue
        room -= extra_gpus_out
        draft.approve(name, host, change, weight=weight, overrides=report.overrides)
        draft.notes.append((name, "it is being emptied; a later run restarts it"))

"""`configure` on a busy cluster: drains the nodes whose restart would kill work, and readmits them once empty."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...module_utils._cluster.replies import LIVE_STATES
from .._ledger.budget import Share
from .._ledger.changes import NodeReport, Order
from .._ledger.cluster_state import ClusterState
from .._ledger.draft import Books
from .._records.node import CONFIGURE, Mark, timestamp


def emptied_nodes(cluster: ClusterState, names: Collection[str]) -> dict[str, Order]:
    """Those of our drains that have ended, by inventory name."""
    return {
        entry.name: Order(CONFIGURE, lift_drain=True, overrides=entry.drain.overrides)
        for host, entry in cluster.ledger.nodes.items()
        if entry.name in names
        and entry.drain
        and entry.drain.mark.owner == CONFIGURE
        and cluster.state_of(host) not in LIVE_STATES
    }


def still_draining(cluster: ClusterState) -> list[str]:
    return [
        entry.name
        for host, entry in cluster.ledger.nodes.items()
        if entry.drain and entry.drain.mark.owner == CONFIGURE and cluster.state_of(host) == "DECOMMISSIONING"
    ]


def readmit(books: Books, names: Collection[str]) -> None:
    for name, order in emptied_nodes(books.cluster, names).items():
        books.grant(name, str(books.host_of(name, ())), order)


def empty_nodes(books: Books, reports: Mapping[str, NodeReport], waiting: Collection[str], share: Share) -> None:
    hosts = {name: books.observe(name, report) for name, report in reports.items()}
    room, largest = books.budget(share) - books.spent(), max([1, *books.sizes()])
    order = Order(
        CONFIGURE, drain=Mark(CONFIGURE, books.run.by, timestamp(books.now), "to restart it once it is empty")
    )
    for name in waiting:
        host, report = hosts[name], reports[name]
        # Or every node without GPUs would be drained at once.
        weight = 0 if set(report.gpus) - set(report.dead) else largest
        if (price := books.price(host, order, weight)) > max(room, 0):
            books.notes.append((name, "it waits for its turn to be emptied, within gpufleet_max_unavailable"))
            continue
        if reason := books.safe_mode_obstacle(host, order):
            books.notes.append((name, f"it is not emptied: {reason}"))
            continue
        room -= price
        books.grant(name, host, order, weight=weight, overrides=report.overrides)
        books.notes.append((name, "it is being emptied; a later run restarts it"))

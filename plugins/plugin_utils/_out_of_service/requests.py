"""An operator's request over several nodes: granted whole, or refused whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._cluster.replies import LIVE_STATES
from ...module_utils._shell import excerpt
from .._ledger.budget import Share
from .._ledger.changes import NodeReport, Order
from .._ledger.draft import Books
from .._output.results import Refusal
from .._records.ledger import Entry
from .._records.node import HEAL


@dataclass(frozen=True)
class Request:
    order: Order
    # None for a host that cannot be reached, which can still be drained.
    report: NodeReport | None
    address: str = ""
    # Whether the order changes anything on the node itself.
    changes: bool = True


def grant_requests(
    books: Books, requests: Mapping[str, Request], share: Share, *, force: bool, deadline: int | None
) -> None:
    hosts = {name: _host(books, name, request) for name, request in requests.items()}
    spent, budget = books.spent(), books.budget(share)
    for name, request in requests.items():
        host, order = hosts[name], request.order
        if request.report is None and order.drain is None:
            raise Refusal(f"{name} cannot be reached")
        if not (request.changes or order.drain):
            # The node is still visited where there is something to say of it.
            order = Order(lift_drain=order.lift_drain, relist=order.relist and (order.whole or order.lift_drain))
        drain = books.entries.get(host, Entry()).drain
        is_still_bad = request.report is not None and request.report.has_host_fault and not force
        if order.lift_drain and drain and drain.mark.owner == HEAL and is_still_bad:
            books.notes.append((name, "it stays drained for its fault; gpufleet_force would restore it all the same"))
            order = replace(order, lift_drain=False)
        if reason := books.safe_mode_obstacle(host, order, force=force):
            raise Refusal(f"{name}: {reason}" + ("; gpufleet_force would go below it" if "threshold" in reason else ""))
        unseen = request.report is None and host in books.cluster.nodes and not books.entries.get(host, Entry()).gpus
        books.grant(
            name,
            host,
            order,
            deadline=deadline,
            weight=books.cluster.nodes[host].gpus if unseen else 0,
            overrides=request.report.overrides if request.report else {},
        )
    total = books.spent()
    if total > spent and total > budget and not force:
        raise Refusal(
            f"that takes {total - spent} more working GPUs out of service; with the {spent} that are out or claimed, "
            f"it is over the budget of {budget} (gpufleet_max_unavailable). Restore others first, raise the budget, "
            "or set gpufleet_force"
        )


def _host(books: Books, name: str, request: Request) -> str:
    host = books.host_of(name, request.report.names if request.report else [request.address])
    if host is None and (request.order.drain or request.report is None):
        known = excerpt(", ".join(sorted(books.cluster.nodes)), 600) or "none"
        raise Refusal(f"the ResourceManager does not know {name}. It knows: {known}")
    return books.observe(name, request.report) if request.report else str(host)


def forget_nodes(books: Books, names: Sequence[str]) -> None:
    """By their names in the ledger, since the inventory may no longer have them."""
    known = {host: entry.name for host, entry in books.entries.items() if entry.name}
    for name in names:
        hosts = [host for host, own in known.items() if name in (host, own)]
        if not hosts and not any(name in (host, entry.was) for host, entry in books.entries.items()):
            raise Refusal(
                f"the ledger has no node {name}. It has: {excerpt(', '.join(sorted(known.values())), 600) or 'none'}"
            )
        for host in hosts:
            if books.cluster.state_of(host) in LIVE_STATES:
                raise Refusal(f"{name} is {books.cluster.state_of(host)} at the ResourceManager; drain it first")
            books.is_deliberate = True
            books.put(host, Entry(was=known[host]))
            if host in books.cluster.excluded_by_us:
                books.notes.append((name, "it stays in the exclude file"))

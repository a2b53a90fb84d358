"""A loan keeps the largest request acceptable: one running node is given the amounts of the largest absent ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Container, Iterable, Mapping, Sequence

from .._cluster.node_state import YarnState
from .._cluster.replies import ClusterNode
from .threshold import Amounts, Fleet, largest

_MEMORY = "memory-mb"


@dataclass(frozen=True)
class TemporaryResize:
    node_id: str
    host: str
    lent: Amounts
    before: Amounts

    def shows_on(self, node: ClusterNode) -> bool:
        return node.id == self.node_id and all(node.total.get(name) == amount for name, amount in self.lent.items())

    def is_void(self, nodes: Sequence[ClusterNode]) -> bool:
        """Say whether it is surely not in force. A NodeManager keeps it until it exits, even out of touch."""
        own = next((node for node in nodes if node.id == self.node_id), None)
        if own and own.state.is_admitted:
            # Before Hadoop 3.3 an unhealthy node shows no size at all.
            return bool(own.total) and not self.shows_on(own)
        has_successor = any(node.host == self.host and node.state.is_admitted for node in nodes)
        return has_successor or bool(own and own.state in (YarnState.SHUTDOWN, YarnState.DECOMMISSIONED))


def true_size(node: ClusterNode, loans: Iterable[TemporaryResize]) -> Amounts:
    return {**node.total, **next((loan.before for loan in loans if loan.shows_on(node)), {})}


def running_sizes(nodes: Sequence[ClusterNode], loans: Sequence[TemporaryResize]) -> dict[str, Amounts]:
    return {node.host: true_size(node, loans) for node in nodes if node.state is YarnState.RUNNING}


def new_loan(nodes: Sequence[ClusterNode], wanted: Amounts) -> TemporaryResize | None:
    """Plan the temporary resize that keeps the largest request acceptable.

    None if the running nodes, with what is lent to them, are large enough, or if there are none.
    """
    running = [node for node in nodes if node.state is YarnState.RUNNING]
    most = largest(node.total for node in running)
    short = {name: amount for name, amount in wanted.items() if most.get(name, 0) < amount}
    lender = next((node for node in running if short.keys() <= node.total.keys()), None)
    return _loan_on(lender, lender.total, wanted) if lender and short else None


def without_ended(
    loans: Sequence[TemporaryResize], node_id: str, nodes: Sequence[ClusterNode]
) -> list[TemporaryResize]:
    """Drop a node's ended loans before it gets a new one. Its real size may have changed since they were made."""
    return [loan for loan in loans if not (loan.node_id == node_id and loan.is_void(nodes))]


def _loan_on(node: ClusterNode, size: Mapping[str, int], wanted: Amounts) -> TemporaryResize:
    lent = {name: amount for name, amount in wanted.items() if size.get(name, 0) < amount and name in node.total}
    # One MB more marks it, so that a node which has really grown is never taken for a lender.
    lent[_MEMORY] = max(wanted.get(_MEMORY, 0), size.get(_MEMORY, 0)) + 1
    return TemporaryResize(node.id, node.host, lent, {name: size.get(name, 0) for name in lent})


def peers_loans(nodes: Sequence[ClusterNode], wanted: Amounts, fleet: Fleet) -> list[TemporaryResize]:
    """Find the loans that another ResourceManager's guard has made.

    Another host's guard has the same fleet, so its loan shows as a node with just those amounts.
    """
    candidates = ((node, _loan_on(node, size, wanted)) for node in nodes if (size := fleet.get(node.host)))
    return [loan for node, loan in candidates if node.state.is_admitted and loan.shows_on(node)]


def possible_lenders(
    nodes: Sequence[ClusterNode], wanted: Amounts, fleet: Fleet, known: Sequence[TemporaryResize]
) -> list[ClusterNode]:
    """Find the nodes that look as if another guard had lent to them, and whose real size is not known."""
    most = wanted.get(_MEMORY, 0)

    def looks_lent(size: Mapping[str, int]) -> bool:
        # A loan's extra MB comes on top of the largest known memory, or of the lender's own, which is seldom odd.
        memory = size.get(_MEMORY, 0)
        is_marked = memory == most + 1 or (memory > most and memory % 2 == 1)
        return is_marked and all(amount >= wanted.get(name, 0) for name, amount in size.items())

    return [
        node
        for node in nodes
        if not fleet.get(node.host) and looks_lent(node.total) and not any(loan.shows_on(node) for loan in known)
    ]


def real_sizes(
    nodes: Sequence[ClusterNode],
    wanted: Amounts,
    fleet: Fleet,
    known: Sequence[TemporaryResize],
    suspected_ids: Container[str],
) -> dict[str, Amounts]:
    """Give the sizes of the running nodes without any loan. A suspected lender is left out while it looks lent."""
    unsure = [node for node in possible_lenders(nodes, wanted, fleet, known) if node.id in suspected_ids]
    return running_sizes([node for node in nodes if node not in unsure], known)

"""A loan keeps the largest request acceptable: one running node is given the amounts of the largest absent ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable, Mapping, Sequence

from .._cluster.http import entries, number, text
from .threshold import Amounts, Fleet, largest

# In these states a node's resources can be set.
RESIZABLE = ("RUNNING", "UNHEALTHY")
_MEMORY = "memory-mb"


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    state: str
    total: Amounts
    # As rmadmin wants them after each amount.
    units: Mapping[str, str]


@dataclass(frozen=True)
class Loan:
    node_id: str
    host: str
    lent: Amounts
    before: Amounts

    def shows_on(self, node: Node) -> bool:
        return node.id == self.node_id and all(node.total.get(name) == amount for name, amount in self.lent.items())

    def is_void(self, nodes: Sequence[Node]) -> bool:
        """Whether it is surely not in force. A NodeManager keeps it until it exits, even out of touch."""
        own = next((node for node in nodes if node.id == self.node_id), None)
        if own and own.state in RESIZABLE:
            return not self.shows_on(own)
        has_successor = any(node.host == self.host and node.state in RESIZABLE for node in nodes)
        return has_successor or bool(own and own.state in ("SHUTDOWN", "DECOMMISSIONED"))


def read_nodes(document: Any) -> list[Node]:
    nodes = []
    for entry in entries(document, "nodes", "node"):
        parts = entries(entry, "totalResource", "resourceInformations", "resourceInformation")
        total = {text(part, "name") or "": number(part, "value") or 0 for part in parts}
        units = {text(part, "name") or "": text(part, "units") or "" for part in parts}
        node_id, host, state = (text(entry, name) or "" for name in ("id", "nodeHostName", "state"))
        nodes.append(Node(node_id, host, state, total, units))
    return sorted(nodes, key=lambda node: node.id)


def true_size(node: Node, loans: Iterable[Loan]) -> Amounts:
    return {**node.total, **next((loan.before for loan in loans if loan.shows_on(node)), {})}


def running_sizes(nodes: Sequence[Node], loans: Sequence[Loan]) -> dict[str, Amounts]:
    return {node.host: true_size(node, loans) for node in nodes if node.state == "RUNNING"}


def new_loan(nodes: Sequence[Node], wanted: Amounts) -> Loan | None:
    """None if the running nodes, with what is lent to them, are large enough, or if there are none."""
    running = [node for node in nodes if node.state == "RUNNING"]
    most = largest(node.total for node in running)
    short = {name: amount for name, amount in wanted.items() if most.get(name, 0) < amount}
    lender = next((node for node in running if short.keys() <= node.total.keys()), None)
    return _loan_on(lender, lender.total, wanted) if lender and short else None


def _loan_on(node: Node, size: Amounts, wanted: Amounts) -> Loan:
    lent = {name: amount for name, amount in wanted.items() if size.get(name, 0) < amount and name in node.total}
    # One MB more marks it, so that a node which has really grown is never taken for a lender.
    lent[_MEMORY] = max(wanted.get(_MEMORY, 0), size.get(_MEMORY, 0)) + 1
    return Loan(node.id, node.host, lent, {name: size.get(name, 0) for name in lent})


def peers_loans(nodes: Sequence[Node], wanted: Amounts, fleet: Fleet) -> list[Loan]:
    """Another host's guard has the same fleet, so its loan shows as a node with just those amounts."""
    candidates = ((node, _loan_on(node, size, wanted)) for node in nodes if (size := fleet.get(node.host)))
    return [loan for node, loan in candidates if node.state in RESIZABLE and loan.shows_on(node)]

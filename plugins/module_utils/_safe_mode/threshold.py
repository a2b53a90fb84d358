"""What the cluster must have before safe mode ends, and how far it is from that."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Dict, Iterable, Mapping, Sequence

Amounts = Dict[str, int]
# The size of each known node, by the ResourceManager's name for it. None where that is unknown.
Fleet = Mapping[str, "Amounts | None"]

TOTAL, NODES, CONTAINER = "total", "nodes", "container"


@dataclass(frozen=True)
class Need:
    # A sum over the nodes, their number, or a part of the one container that must fit.
    kind: str
    resource: str
    amount: float
    is_percentage: bool = False

    @property
    def title(self) -> str:
        return f"{self.resource} for one container" if self.kind == CONTAINER else self.resource


@dataclass(frozen=True)
class Progress:
    what: str
    needed: int
    present: int
    # Whether the known fleet could meet it; None while some node's size is unknown.
    reachable: bool | None

    @property
    def is_met(self) -> bool:
        return self.present >= self.needed


def needed(need: Need, fleet: Fleet) -> int:
    if not need.is_percentage:
        return int(need.amount)
    sizes = [(size or {}).get(need.resource, 0) for size in fleet.values()]
    whole = {TOTAL: sum(sizes), NODES: len(sizes), CONTAINER: max(sizes, default=0)}[need.kind]
    # With nothing known, a share of nothing would be met at once.
    return max(math.ceil(whole * need.amount / 100), int(need.amount > 0))


def progress(threshold: Sequence[Need], running: Mapping[str, Amounts], fleet: Fleet) -> list[Progress]:
    fleet = {**running, **{host: size or running.get(host) for host, size in fleet.items()}}
    amounts = [needed(need, fleet) for need in threshold]
    known = [largest([size or {}, running.get(host, {})]) for host, size in fleet.items()]
    is_partial = None in fleet.values()
    return [
        Progress(need.title, amount, present, most >= amount or (None if is_partial and need.kind != NODES else False))
        for need, amount, present, most in zip(
            threshold,
            amounts,
            _measure(threshold, amounts, list(running.values())),
            _measure(threshold, amounts, known),
        )
    ]


def _measure(threshold: Sequence[Need], amounts: Sequence[int], nodes: Sequence[Amounts]) -> list[int]:
    container = [(need.resource, amount) for need, amount in zip(threshold, amounts) if need.kind == CONTAINER]
    # All of a container must fit on one node.
    best = max(nodes, key=lambda node: sum(node.get(name, 0) >= amount for name, amount in container), default={})
    return [
        len(nodes)
        if need.kind == NODES
        else best.get(need.resource, 0)
        if need.kind == CONTAINER
        else sum(node.get(need.resource, 0) for node in nodes)
        for need in threshold
    ]


def largest(nodes: Iterable[Mapping[str, int]]) -> Amounts:
    most: Amounts = {}
    for node in nodes:
        most.update({name: amount for name, amount in node.items() if amount > most.get(name, 0)})
    return most


def largest_request(threshold: Sequence[Need], fleet: Fleet) -> Amounts:
    """Give the largest request that must stay acceptable while nodes are away.

    The threshold speaks for a resource that no known node has.
    """
    most = largest(size for size in fleet.values() if size)
    asked = [
        {need.resource: needed(need, fleet)}
        for need in threshold
        if need.kind == CONTAINER or (need.kind == TOTAL and need.resource not in most)
    ]
    return largest([most, *asked])

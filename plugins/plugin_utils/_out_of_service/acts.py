"""Puts a change of a node's marks into words."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Iterator

from ...module_utils._shell import excerpt
from .._ledger.changes import NodeChange
from .._observe.node_state import NodeState
from .._output.acts import Act
from .._records.node import OPERATOR, Mark, Marks


def acts_of(
    node: NodeState, change: NodeChange, new: Marks, ended: Collection[str], *, restarts: bool, changes: bool
) -> list[Act]:
    """Say what takes the node from its present marks to the new ones."""
    acts: list[Act] = [("end", container) for container in ended]
    acts += [*_taking_out(node, new), *_putting_back(node, new, change.forget)]
    if changes and node.is_record_rebuilt:
        acts.insert(0, ("rebuild", "its lost record from the ledger"))
    if changes and not acts and change.rewrite_gpu_list and (restarts or not change.start):
        acts.append(("put", "the GPU list in line with the fences"))
    if restarts:
        acts.append(("restart" if node.worker.running else "start", "the NodeManager"))
    return acts


def lifted(thing: str, old: Mark | None, new: Mark | None) -> list[Act]:
    """Name each claim on a thing that is lifted, with its owner unless that is an operator, and its reason."""
    gone = [mark for mark in (old.claims if old else ()) if mark not in (new.claims if new else ())]
    whose = {mark: "the" if mark.owner == OPERATOR else f"{mark.owner}'s" for mark in gone}
    return [
        ("lift", f"{whose[mark]} {thing} ({textwrap.shorten(excerpt(mark.reason, 300), 80, placeholder=' ...')})")
        for mark in gone
    ]


def _taking_out(node: NodeState, new: Marks) -> Iterator[Act]:
    old = node.marks
    if fenced := [uuid for uuid in new.fences if uuid not in old.fences]:
        gpus = _gpus(node, fenced)
        yield ("withdraw", f"all GPUs until {gpus} can be fenced") if new.waiting else ("fence", gpus)
    if covered := [uuid for uuid, mark in new.fences.items() if mark.covers and old.fences.get(uuid) != mark]:
        yield "add", f"your fence to heal's on {_gpus(node, covered)}"
    if old.waiting and not new.waiting and new.bars_any:
        yield "finish", f"the pending fence on {_gpus(node, new.fences)}" if new.fences else "the pending withdrawal"
    if _is_added(old.withdrawal, new.withdrawal):
        yield "withdraw", "all GPUs"
    if _is_added(old.unhealthy, new.unhealthy):
        yield "mark", "it unhealthy"


def _is_added(old: Mark | None, new: Mark | None) -> bool:
    return new is not None and not set(new.claims) <= set(old.claims if old else ())


def _putting_back(node: NodeState, new: Marks, forgotten: Collection[str]) -> Iterator[Act]:
    old = node.marks
    for uuid, mark in old.fences.items():
        yield from (
            lifted(f"fence on {_gpus(node, [uuid])}", mark, new.fences.get(uuid)) if uuid not in forgotten else ()
        )
    yield from lifted("withdrawal of all GPUs", old.withdrawal, new.withdrawal)
    yield from lifted("unhealthy mark", old.unhealthy, new.unhealthy)
    if forgotten:
        yield "remove", f"{_gpus(node, forgotten)} from our records"


def _gpus(node: NodeState, uuids: Iterable[str]) -> str:
    """Name GPUs by their index. One that has left the host has only its UUID."""
    indexes = {each.gpu.uuid: each.gpu.index for each in node.health.gpus if each.gpu.index is not None}
    names = [str(indexes.get(uuid, uuid)) for uuid in uuids]
    return f"GPU{'s' if names[1:] else ''} {', '.join(names)}"

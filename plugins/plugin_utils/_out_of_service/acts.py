"""Puts a change of a node's marks into words."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Iterator

from ...module_utils._shell import excerpt
from .._ledger.changes import NodeChange
from .._observe.node_state import NodeState
from .._output.acts import Act
from .._records.node import Mark, Marks


def acts_of(
    node: NodeState, change: NodeChange, new: Marks, ended: Collection[str], *, restarts: bool, changes: bool
) -> list[Act]:
    """Say what takes the node from its present marks to the new ones."""
    acts: list[Act] = [("end", container) for container in ended]
    acts += [*_taking_out(node, new), *_putting_back(node, new, change.forget)]
    if changes and not acts and change.rewrite_gpu_list:
        acts.append(("put", "the GPU list in line with the fences"))
    if restarts:
        acts.append(("restart" if node.worker.running else "start", "the NodeManager"))
    return acts


def with_reason(thing: str, mark: Mark) -> str:
    return f"{thing} ({textwrap.shorten(excerpt(mark.reason, 300), 80, placeholder=' ...')})"


def _taking_out(node: NodeState, new: Marks) -> Iterator[Act]:
    old = node.marks
    if fenced := [uuid for uuid in new.fences if uuid not in old.fences]:
        gpus = _gpus(node, fenced)
        yield ("withdraw", f"all GPUs until {gpus} can be fenced") if new.waiting else ("fence", gpus)
    if taken_over := [uuid for uuid, mark in new.fences.items() if old.fences.get(uuid, mark) != mark]:
        yield "adopt", f"heal's fence on {_gpus(node, taken_over)}"
    if old.waiting and not new.waiting and new.bars_any:
        yield "finish", f"the pending fence on {_gpus(node, new.fences)}" if new.fences else "the pending withdrawal"
    if new.withdrawal and new.withdrawal != old.withdrawal:
        yield "withdraw", "all GPUs"
    if new.unhealthy and new.unhealthy != old.unhealthy:
        yield "mark", "it unhealthy"


def _putting_back(node: NodeState, new: Marks, forgotten: Collection[str]) -> Iterator[Act]:
    old = node.marks
    for uuid, mark in old.fences.items():
        if uuid not in new.fences and uuid not in forgotten:
            yield "lift", with_reason(f"the fence on {_gpus(node, [uuid])}", mark)
    if old.withdrawal and not new.withdrawal:
        yield "lift", with_reason("the withdrawal of all GPUs", old.withdrawal)
    if old.unhealthy and not new.unhealthy:
        yield "lift", with_reason("the unhealthy mark", old.unhealthy)
    if forgotten:
        yield "remove", f"{_gpus(node, forgotten)} from our records"


def _gpus(node: NodeState, uuids: Iterable[str]) -> str:
    """Name GPUs by their index. One that has left the host has only its UUID."""
    indexes = {each.gpu.uuid: each.gpu.index for each in node.health.gpus if each.gpu.index is not None}
    names = [str(indexes.get(uuid, uuid)) for uuid in uuids]
    return f"GPU{'s' if names[1:] else ''} {', '.join(names)}"

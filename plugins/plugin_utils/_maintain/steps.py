"""The steps that Claim gives a node, and how Apply carries each out."""

from __future__ import annotations

from dataclasses import dataclass

from .._ansible.options import Options
from .._emptying.shrink import empty_node
from .._ledger.changes import NodeChange
from .._ledger.node_report import check_change_is_for
from .._observe.channel import Channel
from .._observe.node_state import observe_node
from .._operations.start import start_operation
from .._out_of_service.apply import apply_change
from .._output.results import Result
from .._reboot.reboot import reboot_node
from .._records.repair import TEST

EMPTY, TASKS, REBOOT, RETURN = "empty", "tasks", "reboot", "return"


@dataclass(frozen=True)
class Step:
    kind: str
    change: NodeChange
    # For a reboot: what tells this order from an earlier one, and what its checks go by.
    token: str = ""
    has_datanode: bool = False
    forced_past: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepOutcome:
    kind: str
    failure: str | None = None
    is_unreachable: bool = False
    # Why the node found, at the last moment, that it must not take the step now.
    postponed: str | None = None
    changed: bool = False


def take_step(host: Channel, options: Options, step: Step) -> Result:
    if step.kind == EMPTY:
        return empty_node(host, options, step.change, dry_run=False)
    if step.kind == REBOOT:
        return reboot_node(host, options, step.change, step.token, step.forced_past, has_datanode=step.has_datanode)
    if step.kind == RETURN:
        return apply_change(host, options, step.change, dry_run=False)
    # Tests and the site's tasks, which the role runs next, need the node that was emptied, and still empty.
    node = observe_node(host, options, step.change.remembered)
    check_change_is_for(node, step.change)
    if node.worker.running or node.is_busy:
        return {"changed": False, "postponed": "it is no longer empty, or its NodeManager runs again"}
    if step.kind == TEST:
        put_off = [
            reason for order in step.change.operations if (reason := start_operation(host, options, node, order))
        ]
        return {"changed": len(put_off) < len(step.change.operations), "postponed": next(iter(put_off), None)}
    return {"changed": False, "runs_tasks": True}

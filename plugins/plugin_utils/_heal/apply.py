"""Carries out one node's part of a plan of `heal`, `repair` or `test_gpus`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...module_utils._options import Spec
from .._ansible.options import Options
from .._ledger.changes import NodeChange
from .._ledger.claims import Assignment
from .._ledger.node_report import check_change_is_for
from .._maintain.steps import Step, take_step
from .._observe.channel import Channel
from .._observe.node_state import observe_node
from .._operations.evict import evict
from .._operations.start import RESET_SPEC, TEST_SPEC, note_resets, start_operation
from .._out_of_service.apply import NODE_SPEC, apply_change
from .._out_of_service.run import apply
from .._output.results import Result
from .._reboot.reboot import REBOOT_SPEC

APPLY_SPEC: Spec = {**NODE_SPEC, **REBOOT_SPEC, **RESET_SPEC, **TEST_SPEC}


@dataclass(frozen=True)
class Work:
    """A change, or a step of a reboot."""

    assignment: Assignment | None = None
    step: Step | None = None


def do_work(host: Channel, options: Options, work: Work, tell: Callable[[str], None], *, dry_run: bool) -> Result:
    if work.step:
        return take_step(host, options, work.step)
    assert work.assignment is not None
    change, evicted = work.assignment.change, Result()
    if change.was_reset:
        node = observe_node(host, options, change.remembered)
        check_change_is_for(node, change)
        note_resets(host, node, change.was_reset)
    if evicts_first := _evicts_first(change):
        begun = apply_change(
            host, options, change, dry_run=False, pending_for="a failed GPU's container is being ended"
        )
        if begun.get("failed"):
            return begun
        evicted = evict(host, options, change)
    result = apply(host, options, work.assignment, tell, dry_run=dry_run)
    if change.evict and not evicts_first and not result.get("failed"):
        evicted = evict(host, options, change)
    result["changed"] |= bool(evicted.get("changed") or evicts_first)
    if evicted.get("failed"):
        return result | {"failed": True, "msg": evicted["msg"], "is_settled": True}
    if change.operations and not result.get("failed"):
        put_off = _start_operations(host, options, change)
        result |= {"put_off": put_off, "changed": result["changed"] or len(put_off) < len(change.operations)}
    return result | {"evicted": evicted.get("evicted", [])}


def _evicts_first(change: NodeChange) -> bool:
    """Say whether containers are ended before the fence's restart, while the node gets no GPU work at all.

    Only a NodeManager that has launched a container passes our reason on to its application.
    """
    return bool(change.evict and change.rewrite_gpu_list and change.claims_whole_node and not change.lift)


def _start_operations(host: Channel, options: Options, change: NodeChange) -> dict[str, str]:
    """Give the reason for each subject whose operation the node has put off."""
    node = observe_node(host, options, change.remembered)
    check_change_is_for(node, change)
    reasons = {order.subject: start_operation(host, options, node, order) for order in change.operations}
    return {subject: reason for subject, reason in reasons.items() if reason}

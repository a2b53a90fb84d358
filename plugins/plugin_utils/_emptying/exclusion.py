"""The ledger's side of emptying: what a shrunk node needs next, and its exclusion once that can harm nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from typing import Any

from ...module_utils._cluster.node_state import YarnState
from ...module_utils._cluster.replies import ClusterNode
from .._ledger.changes import Emptying
from .._ledger.draft import LedgerDraft
from .._ledger.exclusions import excluded_by_others, plan_exclusions
from .._output.results import Refusal
from .._records.documents import unpack
from .._records.ledger import Drain
from .._records.memory import WEEK
from .occupancy import CLOSED_MB, Occupancy


class Need(Enum):
    # Something runs on it, or keeps data there.
    WAIT = "wait"
    # `empty_node` has something to do.
    VISIT = "visit"
    # It is empty and excluded, and its NodeManager has stopped.
    NOTHING = "nothing"


def order_for(draft: LedgerDraft, host: str, deadline: int | None = None, *, begins_anew: bool = False) -> Emptying:
    """Give the order for this node's next visit. Without `deadline`, that of its drain holds."""
    drain = draft.entries[host].drain if host in draft.entries else None
    standing = drain if drain and not drain.returning else None
    seconds = deadline or (standing.deadline if standing else None)
    elapsed = draft.now - standing.began if standing and standing.shrinks and not begins_anew else 0
    smallest = draft.cluster.smallest_node
    # Hadoop's longest overcommit timeout is 24 days, and only a change of size renews it. So the size changes weekly.
    smallest["memory-mb"] += elapsed // WEEK % 2
    until = None if seconds is None else time.time() + seconds - elapsed
    return Emptying(smallest, until, draft.is_shrunk(host), draft.excludes(host))


def exclusion_obstacle(draft: LedgerDraft, host: str) -> str | None:
    """Say why this node could not be excluded in the end, so that it is not shrunk in vain."""
    if excluded_by_others(draft.cluster, host):
        return "someone else has excluded it"
    try:
        plan_exclusions(draft.cluster, {host: None}, ())
    except Refusal as refusal:
        return str(refusal)
    return None


def is_shrunk_and_busy(draft: LedgerDraft, host: str) -> bool:
    """Say whether the ResourceManager alone shows that the node can only wait."""
    node = draft.cluster.nodes.get(host)
    if node is None or not node.containers:
        return False
    is_shrunk = _has_shrunk_size(node, order_for(draft, host))
    return node.state is YarnState.DECOMMISSIONING or (node.state.is_admitted and is_shrunk)


def _has_shrunk_size(node: ClusterNode, order: Emptying) -> bool:
    return not node.gpus and node.total.get("memory-mb") == order.smallest["memory-mb"]


def advance(draft: LedgerDraft, host: str, occupancy: Occupancy, order: Emptying) -> Need:
    """Exclude the node if it is empty and no container can arrive, and say what it needs then."""
    node, is_overdue = draft.cluster.nodes.get(host), order.is_overdue
    is_admitted = node is not None and node.state.is_admitted
    is_needed = occupancy.has_containers or (occupancy.is_needed and not is_overdue)
    if node and is_admitted and occupancy.is_running:
        if is_needed or node.containers:
            return Need.WAIT if _has_shrunk_size(node, order) and not is_overdue else Need.VISIT
        if node.total.get("memory-mb", 0) > CLOSED_MB:
            return Need.VISIT
    elif is_needed:
        return Need.WAIT
    elif occupancy.is_running and not (node and node.state.is_live) and host not in draft.cluster.excluded_by_us:
        # It has yet to register again, and an exclusion would refuse it, with whatever it has got since it was seen.
        return Need.WAIT
    if is_admitted or host not in draft.cluster.excluded_by_us:
        draft.exclude(host)
    return Need.VISIT if occupancy.is_running else Need.NOTHING


def settle_visit(
    draft: LedgerDraft, name: str, host: str, result: Mapping[str, Any], *, falls_back: bool
) -> Need | None:
    """Enter what came of a visit. Give what the node needs then, or None if the visit has failed.

    A node that could not be shrunk at all gets YARN's own drain with `falls_back`, and otherwise loses its drain.
    """
    entry = draft.entries[host]
    drain: Drain | None = entry.drain
    if drain is None or drain.returning or not drain.shrinks:
        return None
    if "occupancy" in result:
        return advance(draft, host, unpack(Occupancy, result["occupancy"]), order_for(draft, host))
    if result.get("is_settled") and not draft.is_kept_out(host):
        draft.put(host, replace(entry, drain=replace(drain, shrinks=False, began=0) if falls_back else None))
        if falls_back:
            draft.exclude(host)
            draft.notes.append((name, "it could not be shrunk, so YARN drains it, and a failover would kill its work"))
    return None

"""One pass over a rollout: moves on the nodes that are in it, and takes the next ones as the guards allow."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

from .._ledger.draft import LedgerDraft
from .._records.progress import SKIPPED, Stage
from .order import Order
from .plan import Patience, Plan, RunMemory, Sighting, Wait
from .rollout import Rollout
from .stages import MaintainedNode
from .steps import StepOutcome


def plan_pass(
    draft: LedgerDraft,
    rollout: Rollout,
    memory: RunMemory,
    sightings: Mapping[str, Sighting],
    outcomes: Mapping[str, StepOutcome],
) -> Plan:
    """Plan one pass into the draft. `outcomes` are those of the steps that the last pass gave."""
    plan = Plan(deepcopy(memory))
    nodes = [node for name in rollout.targets if (node := _node(name, draft, rollout, plan, sightings))]
    for node in nodes:
        if node.is_in_rollout:
            node.settle(outcomes.get(node.name))
        if node.name in rollout.retry and node.name not in plan.memory.retried:
            _retry(node)
    skipping = {node.name for node in nodes if node.name in rollout.skip and _skip(node)}

    order = Order(draft, rollout)
    # Those furthest on come first, since a failure among them holds the others.
    for node in sorted((node for node in nodes if node.is_in_rollout), key=lambda node: -node.progress.attempts):
        if node.name not in skipping:
            node.move_on(order.hold_for(node), is_stopped=bool(order.failed()))
    order.take_next(
        [node for node in nodes if rollout.name not in node.entry.rollouts and not node.is_in_rollout], plan
    )
    return plan


def _node(
    name: str, draft: LedgerDraft, rollout: Rollout, plan: Plan, sightings: Mapping[str, Sighting]
) -> MaintainedNode | None:
    sighting = sightings.get(name)
    names = sighting.snapshot.report.names if sighting and sighting.snapshot else ()
    if (host := plan.memory.hosts.get(name) or draft.host_of(name, names)) is None:
        if name in rollout.skip:
            plan.warnings.append((name, "the ResourceManager does not know it, so it is skipped in this run alone"))
        else:
            plan.waits[name] = Wait(
                (sighting and sighting.error) or "the ResourceManager does not know it", Patience.NONE
            )
        return None
    plan.memory.hosts[name] = host
    return MaintainedNode(name, host, draft, rollout, plan, sightings)


def _retry(node: MaintainedNode) -> None:
    """Give a skipped or failed node a new turn, and take a node over from a run that is known to be dead."""
    node.plan.memory.retried.append(node.name)
    progress = node.entry.maintenance
    if node.entry.rollouts.get(node.rollout.name) == SKIPPED:
        node.finish(None)
    if progress and progress.stage == Stage.FAILED and (node.entry.drain is None or not node.is_in_rollout):
        # It queues again, and another rollout that it has stopped stays without it.
        left = {} if node.is_in_rollout else {progress.rollout: SKIPPED}
        node.draft.put(node.host, replace(node.entry, maintenance=None, rollouts=node.entry.rollouts | left))
    elif progress and node.is_in_rollout:
        node.update(holder=None, attempts=min(progress.attempts, 1))


def _skip(node: MaintainedNode) -> bool:
    """Skip a node that the operator has named. Say whether that is its step in this pass."""
    if not node.is_in_rollout:
        if node.rollout.name not in node.entry.rollouts:
            node.tell("skipped")
            node.finish(SKIPPED)
        return False
    is_lost = node.name in node.plan.memory.set_aside or (node.snapshot() is None and node.error is not None)
    if node.is_held or (node.progress.stage == Stage.RETURNING and not is_lost):
        return False
    if not (node.progress.attempts or is_lost):
        node.give_back(SKIPPED, "it is named in gpufleet_maintain_skip")
    else:
        out = ", and stays out of service until it is restored" if node.entry.drain else ""
        node.plan.warnings.append((node.name, f"it is skipped{out}"))
        node.finish(SKIPPED)
    return True

"""Reboots a node for a repair, through the maintenance engine: as a rollout with no tasks and no canary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._options import LAST_GPU
from .._ledger.draft import LedgerDraft
from .._maintain.load_tests import LoadTests
from .._maintain.order import Order
from .._maintain.plan import Patience, Plan, RunMemory, Sighting, Wait
from .._maintain.rollout import Rollout
from .._maintain.snapshot import Snapshot
from .._maintain.stages import MaintainedNode
from .._maintain.steps import EMPTY, REBOOT, RETURN, StepOutcome
from .._maintain.windows import Windows
from .._records.memory import HOST
from .._records.node import HEAL, MAINTAIN
from .._records.progress import DONE, REPAIR_ROLLOUT, Stage
from .._records.repair import Outcome
from .approval import Guards, why_stopped
from .decisions import Decision
from .faults import mark_on
from .repairs import NodeRepair
from .sweep import Policy, Sweep

_STEPS = {EMPTY: "empty it for a reboot", REBOOT: "reboot it", RETURN: "put it back in service"}
_NO_CONSENT = "gpufleet_allow_reboot is not set"


class _RepairOrder(Order):
    """One node's failure holds up no other."""

    def failed(self) -> list[str]:
        return []

    def is_proven(self, *, for_gpus: bool) -> bool:
        return True


class _RebootedNode(MaintainedNode):
    most_attempts = 1
    without_reboot = ""
    # None while it cannot be reached.
    sweep: Sweep | None = None

    @property
    def may_use_drain(self) -> bool:
        """A node that heal has drained is rebooted as it is, and so is any that an operator gives to `repair`."""
        is_attended = self.sweep is not None and self.sweep.policy.is_attended
        return self.entry.drain is not None and (self.entry.drain.mark.owner in (HEAL, MAINTAIN) or is_attended)

    @property
    def is_claimed(self) -> bool:
        """A run that died while it fenced this very fault has left a claim, which is no reason to wait."""
        claims = (each for each in self.entry.claims.values() if each.expires >= self.draft.now)
        return any(
            each.drains or each.marks_unhealthy or set(each.gpus) - set(self.entry.marks.fences) for each in claims
        )

    @property
    def has_consent(self) -> bool:
        return self.sweep is not None and self.sweep.policy.allows_reboot

    def finish(self, outcome: str | None) -> None:
        """The attempts tell what came of it, so the node's list of rollouts does not."""
        memory = self.entry.memory
        if outcome == DONE and self.progress.wants_reboot:
            memory = memory.told(self.draft.now, "rebooted for a repair")
        self.draft.put(self.host, replace(self.entry, maintenance=None, memory=memory))
        self.draft.is_deliberate = True

    def fail(self, reason: str) -> None:
        super().fail(reason)
        memory = self.entry.memory
        for subject, repair in memory.repairs.items():
            if (attempt := repair.last(REBOOT)) and attempt.outcome == Outcome.RUNNING:
                memory = memory.with_repair(
                    subject, repair.settled(attempt, Outcome.FAILED, self.progress.failure or "")
                )
        self.draft.put(self.host, replace(self.entry, memory=memory))

    def _is_out(self, hold: Wait | None) -> bool:
        """A fault that came meanwhile must be fenced first, which takes a sweep of the stopped node."""
        if not super()._is_out(hold):
            return False
        snapshot, sweep = self.last_snapshot, self.sweep
        is_unfenced = any(mark_on(self.entry, subject) is None for subject in self.entry.memory.faults)
        if sweep is None or snapshot is None or sweep.boot != snapshot.boot or (is_unfenced and sweep.is_running):
            self.wait("waiting for its next sweep", Patience.ALWAYS)
            return False
        return True

    def _is_tested(self, tests: LoadTests) -> bool:
        """What was faulty is still fenced, and gets its test once the node's other GPUs are back at work."""
        return True

    def _reboot(self, snapshot: Snapshot, hold: Wait | None) -> None:
        if hold:
            return self.wait(f"its reboot is due, and {hold.text}", hold.patience)
        return super()._reboot(snapshot, hold)


def _rollout(guards: Guards) -> Rollout:
    forced_past = (*guards.forced_past, *([LAST_GPU] if guards.allow_last_gpu else ()))
    windows = Windows.parse(None, "UTC")
    return Rollout(
        REPAIR_ROLLOUT, (), guards.budget, windows, reboot_seconds=guards.reboot_seconds, forced_past=forced_past
    )


def settle_step(draft: LedgerDraft, guards: Guards, name: str, host: str, outcome: StepOutcome) -> None:
    """Enter what came of a step, and let go of the node."""
    node = _RebootedNode(name, host, draft, _rollout(guards), Plan(RunMemory()), {})
    if node.is_in_rollout:
        node.settle(outcome)


def plan_reboots(
    draft: LedgerDraft,
    hosts: Mapping[str, str],
    sweeps: Mapping[str, Sweep],
    unswept: Sequence[str],
    guards: Guards,
    sightings: Mapping[str, Sighting],
) -> tuple[list[Decision], Plan]:
    """Move on each node that is being rebooted, and take the next ones. `hosts` has the swept nodes with faults."""
    plan, rollout = Plan(RunMemory()), _rollout(guards)
    away = {name: host for name in unswept if (host := draft.host_of(name, ())) in draft.entries}
    nodes = []
    for name, host in {**away, **hosts}.items():
        node = _RebootedNode(name, host, draft, rollout, plan, sightings)
        node.sweep = sweeps.get(name)
        if node.is_in_rollout or (node.has_consent and _subjects(node)):
            nodes.append(node)
    if not nodes:
        return [], plan
    failures = {node.name: node.progress.failure if node.is_in_rollout else None for node in nodes}
    order, free = _RepairOrder(draft, rollout), [node for node in nodes if not _is_held_back(node, guards)]
    waiting = [node for node in free if not node.is_in_rollout]
    for node in free:
        if node.is_in_rollout:
            _move_on(node, order)
    order.take_next(waiting, plan)
    for node in waiting:
        if node.is_in_rollout:
            _count_attempts(node)
            memory = node.entry.memory
            draft.put(node.host, replace(node.entry, memory=replace(memory, reboots=(*memory.reboots, draft.now))))
    for node in free:
        # Their steps have their changes, and they claim nothing but a drain.
        draft.approved.pop(node.name, None)
    return [_decision(node, failures[node.name]) for node in nodes], plan


def _subjects(node: _RebootedNode) -> list[str]:
    repair = node.sweep and NodeRepair(node.entry, node.sweep, node.draft.now)
    return [subject.uuid for subject in repair.reboot_subjects()] if repair else []


def _is_held_back(node: _RebootedNode, guards: Guards) -> bool:
    # A node that cannot be swept is only waited for, which needs no consent.
    policy = node.sweep.policy if node.sweep else Policy(is_enabled=True, is_attended=True)
    reboots = len(node.entry.memory.reboots)
    if reason := why_stopped(node.draft, guards, node.host, policy):
        node.wait(reason, Patience.NONE)
    elif node.name in node.draft.approved:
        node.wait("the node has another step first", Patience.AS_ASKED)
    elif not node.is_in_rollout and reboots >= policy.repeats:
        node.wait(f"it was taken for {reboots} reboots within a week (gpufleet_heal_repeats)", Patience.NONE)
    elif not node.is_in_rollout and node.sweep and (running := node.sweep.operations.running):
        node.wait(f"it waits for the {running[0].kind} that is under way", Patience.AS_ASKED)
    return node.name in node.plan.waits


def _move_on(node: _RebootedNode, order: Order) -> None:
    progress, sweep = node.progress, node.sweep
    if progress.failure and node.entry.drain is None:
        # An operator has restored it.
        return node.finish(None)
    if sweep and progress.stage == Stage.EMPTYING and not node.is_held:
        if _subjects(node):
            _count_attempts(node)
        elif not progress.attempts:
            return node.give_back(None, "its fault no longer needs a reboot")
        else:
            node.update(stage=Stage.AFTER_TASKS, have_tasks_passed=True, wants_reboot=False)
    hold = order.hold_for(node) or (None if node.has_consent else Wait(_NO_CONSENT, Patience.NONE))
    if not hold and sweep and (running := sweep.operations.running):
        hold = Wait(f"it waits for the {running[0].kind} that is under way", Patience.AS_ASKED)
    return node.move_on(hold, is_stopped=False)


def _count_attempts(node: _RebootedNode) -> None:
    """Enter the reboot for each fault that needs it. One that comes while the node empties shares it."""
    assert node.sweep is not None
    memory = node.entry.memory
    for subject in (each for each in _subjects(node) if not memory.repair_of(each).last(REBOOT)):
        memory = memory.with_repair(
            subject, memory.repair_of(subject).with_attempt(REBOOT, node.draft.now, node.sweep.boot)
        )
    node.draft.put(node.host, replace(node.entry, memory=memory))


def _decision(node: _RebootedNode, earlier_failure: str | None) -> Decision:
    progress, decision = node.entry.maintenance, Decision(node.name, REBOOT, HOST, "reboot it")
    if progress and progress.failure and not earlier_failure:
        return replace(decision, error=progress.failure)
    if step := node.plan.steps.get(node.name):
        is_excluded = step.change.emptying is not None and step.change.emptying.is_excluded
        return replace(decision, text="stop its NodeManager, which has no work" if is_excluded else _STEPS[step.kind])
    if wait := node.plan.waits.get(node.name):
        return replace(decision, withheld=wait.text, patience=wait.patience)
    if progress is None and node.name not in node.plan.unseen:
        return replace(decision, text="end the repair's hold on the node")
    return replace(decision, withheld="it must be looked at again", patience=Patience.ALWAYS)

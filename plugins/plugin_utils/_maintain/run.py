"""A run of `maintain`, which goes in rounds: Observe and Apply on each node that moves, and Claim once between them.

Claim enters what came of the last round, waits until some node can take a step, and gives the steps. In the last round
it gives none and sums up, so it is also the run's Release. Everything that a later run needs is in the ledger.
"""

from __future__ import annotations

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ...module_utils._shell import excerpt
from .._ansible.display import show
from .._ansible.host_task import HostTask
from .._ansible.options import Options
from .._ansible.other_host import extra_variables
from .._ansible.play import Play
from .._emptying.exclusion import is_shrunk_and_busy
from .._ledger.cluster_ledger import ClusterLedger
from .._ledger.draft import LedgerDraft
from .._output.artifact import published, slice_name
from .._output.lines import ERROR, WARNING, grouped, paragraph
from .._output.results import HostError, Refusal, Result, error_in, failures_of
from .._records.documents import pack, unpack
from .plan import Patience, Plan, RunMemory, Sighting, SnapshotRequest
from .planner import plan_pass
from .rollout import Rollout, check_spelling, rollout_of
from .snapshot import MAINTAIN_SPEC, Snapshot, take_snapshot
from .steps import TASKS, StepOutcome
from .summary import artifact, failures, opening, preview, summary

# The names under which the role registers its results.
CLAIMED, _OBSERVED, _APPLIED, _TASKS_ENDED = (
    "__gpufleet_round",
    "__gpufleet_seen",
    "__gpufleet_stepped",
    "__gpufleet_tasks",
)
_SNAPSHOT_TASK = HostTask(MAINTAIN_SPEC, "node_service")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 30
# A busy node is looked at only this often, to say what it waits for. The ResourceManager tells when it is empty.
_EXPLAIN_SECONDS = 60
# For a failover, or a ResourceManager's restart, in the middle of a run.
_LEDGER_PATIENCE_SECONDS = 300
_DROPPED = "it has failed or become unreachable earlier in this play"


@dataclass
class Rounds:
    """What one round hands to the next."""

    run_id: str
    # By the controller's clock. With none, the run waits to the end.
    until: float | None
    number: int = 0
    # The ledger's, as this run last saw or wrote it.
    sequence: int = 0
    # The kind of step that each node has been given.
    steps: dict[str, str] = field(default_factory=dict)
    memory: RunMemory = field(default_factory=RunMemory)
    # What each node was last said to wait for.
    told: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)


def claim(play: Play, options: Options) -> Result:
    check_spelling(extra_variables())
    rollout, earlier = rollout_of(play, options), play.variables.get(CLAIMED) or {}
    wait = options["maintain_wait"]
    if earlier.get("goes_on"):
        rounds = unpack(Rounds, earlier["rounds"])
    else:
        rounds = Rounds(uuid.uuid4().hex, None if wait is None else time.time() + wait)
    rounds.number += 1
    outcomes = {name: _outcome(play, name, kind, rounds.number - 1) for name, kind in rounds.steps.items()}
    rounds.changed = sorted({*rounds.changed, *(name for name, each in outcomes.items() if each.changed)})
    rounds.memory.set_aside |= {name: _DROPPED for name in rollout.targets if name not in play.batch}
    try:
        draft, plan, is_changed = _Claimer(play, options, rollout, rounds, outcomes).await_steps()
    except (HostError, Refusal) as error:
        if rounds.number == 1:
            raise
        show(paragraph(f"The rollout cannot go on, and the next run takes it from here: {error}", ERROR))
        return play.conclude(failures_of(error))

    if plan.steps and not play.is_check_mode:
        rounds.steps = {name: step.kind for name, step in plan.steps.items()}
        return {
            "changed": is_changed,
            "goes_on": True,
            "number": rounds.number,
            "rounds": pack(rounds),
            "steps": {name: pack(step) for name, step in plan.steps.items()},
            "tasks": rollout.tasks,
        }
    blamed = [] if play.is_check_mode else failures(draft, rollout, plan, waits_to_the_end=wait is None)
    show(() if play.is_check_mode else summary(play, draft, rollout, plan))
    content = artifact(draft, rollout, plan, rounds.changed, failed=bool(blamed))
    part = slice_name(play.hosts, is_sliced=options["sliced"])
    return {"changed": is_changed, **play.conclude(blamed, published("maintain", content, part))}


def _outcome(play: Play, name: str, kind: str, number: int) -> StepOutcome:
    result = play.result_of(name, _APPLIED)
    if result.get("failure") or not result or result.get("postponed") or kind != TASKS:
        failure = result.get("failure") if result else "its task did not run"
        return StepOutcome(
            kind, failure, bool(result.get("is_unreachable")), result.get("postponed"), bool(result.get("changed"))
        )
    ended: Mapping[str, Any] = play.result_of(name, _TASKS_ENDED)
    if str(ended.get("round")) != str(number):
        return StepOutcome(kind, "the tasks did not come to their end, as when the connection is lost", changed=True)
    failure = ended.get("failed_task")
    return StepOutcome(kind, failure and f"the task '{excerpt(str(failure), 100)}' has failed; see above", changed=True)


class _Claimer:
    def __init__(
        self, play: Play, options: Options, rollout: Rollout, rounds: Rounds, outcomes: Mapping[str, StepOutcome]
    ) -> None:
        self.play, self.options, self.rollout, self.rounds, self.outcomes = play, options, rollout, rounds, outcomes
        observed = rollout.targets if rounds.number == 1 else rounds.steps
        results = {name: play.result_of(name, _OBSERVED) for name in observed if name in play.batch}
        self.sightings = {
            name: Sighting(unpack(Snapshot, each["snapshot"]), None, rounds.sequence)
            if "snapshot" in each
            else Sighting(None, excerpt(error_in(each), 400), rounds.sequence)
            for name, each in results.items()
        }
        self.seen_at = dict.fromkeys(self.sightings, time.monotonic())
        self.is_opened, self.is_changed = rounds.number > 1, False

    def await_steps(self) -> tuple[LedgerDraft, Plan, bool]:
        """Make passes until one gives a step, or until waiting is over."""
        began, patience = time.monotonic(), time.monotonic() + _LEDGER_PATIENCE_SECONDS
        if self.outcomes and not any(each.changed or each.failure for each in self.outcomes.values()):
            # Or a step that is put off would be given again and again.
            time.sleep(_SHORTEST_PAUSE)
        while True:
            try:
                draft, plan = self._pass()
            except (HostError, Refusal) as error:
                if not self.is_opened or time.monotonic() > patience:
                    raise
                self._tell_waits({"the ledger": f"waiting, since {error}"})
                time.sleep(_SHORTEST_PAUSE)
                continue
            until, patience = self.rounds.until, time.monotonic() + _LEDGER_PATIENCE_SECONDS
            may_wait = not draft.maintain.paused and (until is None or time.time() < until)
            stays = plan.patience is Patience.ALWAYS or (plan.patience is Patience.AS_ASKED and may_wait)
            if plan.steps or self.play.is_check_mode or not stays:
                return draft, plan, self.is_changed
            self._tell_waits({name: each.text for name, each in plan.waits.items() if each.patience > Patience.QUEUED})
            time.sleep(min(max((time.monotonic() - began) / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            self._forget_sightings(draft, plan)

    def _pass(self) -> tuple[LedgerDraft, Plan]:
        """Plan without the lock, and look at the nodes that the plan needs. Only a change takes the lock."""
        ledger, rounds = ClusterLedger(self.play), self.rounds
        run = replace(ledger.begin_run(self.options, is_quiet=self.is_opened), id=rounds.run_id)
        for _ in range(len(self.rollout.targets) + 3):
            draft = LedgerDraft(ledger.unlocked, run)
            plan = self._plan(draft)
            if not plan.unseen:
                break
            for name, request in plan.unseen.items():
                self._look_at(name, request, run.seen_sequence)
        if not self.is_opened:
            show(opening(draft, self.rollout))
            self.is_opened = True
        if self.play.is_check_mode:
            show(preview(draft, self.rollout, plan, self.sightings))
            self.is_changed = bool(plan.steps)
            return draft, plan
        if plan.steps or any(write.ledger or write.expect_out for write in draft.writes().values()):
            with ledger.locked(run) as draft:
                plan = self._plan(draft)
        rounds.memory, rounds.sequence = plan.memory, draft.ledger().sequence
        self.is_changed |= draft.is_deliberate
        show([*grouped(plan.events, ""), *grouped([*plan.warnings, *draft.notes], WARNING)])
        # Another run has got in between, so a node must be looked at again.
        return (
            self._pass() if plan.unseen and not plan.steps and rounds.sequence != run.seen_sequence else (draft, plan)
        )

    def _plan(self, draft: LedgerDraft) -> Plan:
        return plan_pass(draft, self.rollout, self.rounds.memory, self.sightings, self.outcomes)

    def _look_at(self, name: str, request: SnapshotRequest, sequence: int) -> None:
        work = partial(take_snapshot, remembered=request.remembered, with_hdfs=request.with_hdfs)
        try:
            self.sightings[name] = Sighting(self.play.run_on(name, _SNAPSHOT_TASK, work), None, sequence)
        except HostError as error:
            reason = f"it cannot be reached: {error.reason}" if error.is_unreachable else error.reason
            self.sightings[name] = Sighting(None, excerpt(reason, 400), sequence)
        self.seen_at[name] = time.monotonic()

    def _forget_sightings(self, draft: LedgerDraft, plan: Plan) -> None:
        """Drop the snapshots of the nodes that wait for something to change, so that the next pass takes new ones."""
        for name, wait in plan.waits.items():
            is_recent = time.monotonic() - self.seen_at.get(name, 0) < _EXPLAIN_SECONDS
            host = plan.memory.hosts.get(name, "")
            is_in_rollout = host in draft.entries and draft.entries[host].maintenance is not None
            is_covered = is_recent and (is_shrunk_and_busy(draft, host) or not is_in_rollout)
            if wait.patience > Patience.NONE and not is_covered:
                self.sightings.pop(name, None)

    def _tell_waits(self, waits: Mapping[str, str]) -> None:
        show(grouped([(name, text) for name, text in waits.items() if self.rounds.told.get(name) != text], ""))
        self.rounds.told = dict(waits)

"""The rounds with which `configure` ends: each empties busy workers further, and restarts those that are empty."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._ansible.display import show
from .._ansible.options import Options
from .._ansible.play import Play
from .._emptying.occupancy import Occupancy, read_occupancy
from .._ledger.budget import Share
from .._ledger.changes import NodeReport
from .._ledger.claims import APPLIED, Claims, failure_in, free_claims, reports_in
from .._ledger.cluster_ledger import ClusterLedger
from .._ledger.draft import LedgerDraft
from .._ledger.node_report import REPORT_TASK, node_report, read_report
from .._observe.channel import Channel
from .._observe.node_state import observe_node
from .._output.capacity import largest_request_lines
from .._output.lines import WARNING, grouped
from .._output.results import HostError, Result
from .._transaction.transaction import await_transactions
from .emptying import EmptyingPlan, our_drains, plan_emptying

_PAUSE_SECONDS = 5


@dataclass
class Rounds:
    """What one round hands to the next, by inventory name."""

    until: float
    # The workers whose restart waits for an empty node.
    waiting: list[str]
    number: int = 0
    # Those that the last round has visited, or configured.
    visited: list[str] = field(default_factory=list)
    restarted: list[str] = field(default_factory=list)
    # Those that could not be shrunk, and get YARN's own drain.
    excludes: list[str] = field(default_factory=list)
    # Whether a worker has been restarted in this run, so that the site's check has had its canary.
    has_canary: bool = False
    has_changed: bool = False


def next_round(
    play: Play, options: Options, rounds: Rounds, plans: Mapping[str, Mapping[str, Any]]
) -> tuple[EmptyingPlan, list[Result]]:
    """Wait until a busy worker can take a step, or the time is up. Give the plan, and the exclude files' diff."""
    for name in rounds.visited:
        if failure := failure_in(play.result_of(name, APPLIED)):
            if name in rounds.excludes:
                raise HostError(name, failure)
            show(
                grouped(
                    [(name, "it could not be shrunk, so YARN drains it, and a failover would kill its work")], WARNING
                )
            )
            rounds.excludes.append(name)
    if options["drain_method"] == "exclude":
        rounds.excludes = list(play.hosts)
    told: dict[str, str] = {}
    while True:
        ledger = ClusterLedger(play)
        plan = _plan(play, options, rounds, plans, ledger)
        if plan.visits or plan.restarts or play.is_check_mode or not plan.may_move or time.time() >= rounds.until:
            return plan, ledger.diff
        show(grouped([(name, text) for name, text in plan.waits.items() if told.get(name) != text], ""))
        told = plan.waits
        time.sleep(_PAUSE_SECONDS)


def _plan(
    play: Play, options: Options, rounds: Rounds, plans: Mapping[str, Mapping[str, Any]], ledger: ClusterLedger
) -> EmptyingPlan:
    run = ledger.begin_run(options, is_quiet=True)
    reports = reports_in({name: plans[name] for name in rounds.waiting})
    for name in ledger.outdated(run, reports):
        reports[name] = play.run_on(name, REPORT_TASK, read_report)
    occupancies = {}
    for name in our_drains(ledger.unlocked, play.batch):
        reports[name], occupancies[name] = play.run_on(name, REPORT_TASK, _look)
    ledger.visit_expired_claims(run, reports)

    share = Share.parse("max_unavailable", options["max_unavailable"])
    waiting = rounds.waiting if options["empty_nodes"] else []

    def planned(draft: LedgerDraft) -> EmptyingPlan:
        return plan_emptying(
            draft, reports, occupancies, waiting, share, excludes=rounds.excludes, restarts_one=not rounds.has_canary
        )

    draft = LedgerDraft(ledger.unlocked, run)
    plan = planned(draft)
    if draft.approved or any(write.ledger or write.expect_out for write in draft.writes().values()):
        with ledger.locked(run) as draft:
            plan = planned(draft)
        if any(entry.claims.get(run.id) for entry in draft.entries.values()) and not play.is_check_mode:
            free_claims(ledger, Claims.of(draft), {})
        rounds.has_changed |= bool(draft.approved)
    show(grouped(draft.notes, WARNING))
    if any(each.change.drain for each in draft.approved.values()):
        before, after = draft.cluster.largest_request, draft.largest_request_afterwards()
        show(largest_request_lines(before, after, is_plan=play.is_check_mode))
    return plan


def _look(host: Channel, options: Options) -> tuple[NodeReport, Occupancy]:
    await_transactions(host, options)
    node = observe_node(host, options)
    return node_report(node, node.record), read_occupancy(node)

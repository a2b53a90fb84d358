"""A run of `fence`, `drain`, `mark_unhealthy`, `restore` or `forget`, from the first look at a node to the summary.

The role `_out_of_service` calls the four functions in turn: `observe` on each target, `claim` once, `apply` on each
node that is to change, and `release` once, whatever has failed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial

from ...module_utils._options import BUDGET, REQUEST, Spec
from .._ansible.display import show, show_about
from .._ansible.invocation import who
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.budget import Share
from .._ledger.changes import NodeChange, NodeReport
from .._ledger.claims import (
    Assignment,
    Claims,
    applied_results,
    assignments,
    failure_in,
    release_claims,
    reports_after,
    unreleased,
)
from .._ledger.cluster_ledger import LEDGER_SPEC, ClusterLedger
from .._ledger.draft import LedgerDraft
from .._observe.channel import Channel
from .._output.artifact import Artifact, of_changes, published, slice_name
from .._output.lines import WARNING, counted, grouped
from .._output.results import Failure, HostError, Refusal, Result, error_in, failures_of
from .._records.documents import pack, unpack
from .._records.node import operators_mark
from .apply import NODE_SPEC, REQUEST_SPEC, apply_change, change_node
from .drain import end_drain
from .drain_wait import await_drains
from .requests import Request, approve_requests
from .targets import TARGET_SPEC, find_targets

OBSERVE_SPEC = NODE_SPEC | REQUEST_SPEC
RUN_SPEC: Spec = {
    **TARGET_SPEC,
    **BUDGET,
    **REQUEST,
    "action": REQUEST_SPEC["action"],
    "drain_deadline": {"type": "int"},
    "drain_wait": {"type": "int", "default": 0},
}
# The names under which the role registers its results.
_OBSERVED, _CLAIMED = "__gpufleet_observed", "__gpufleet_claimed"


def observe(host: Channel, options: Options, by: str) -> Result:
    """Look at one target, and plan what the request means for it. Nothing is changed."""
    plan = change_node(host, options, by, dry_run=True)
    if plan.get("failed"):
        return {"error": plan["msg"]}
    return plan | {"would_change": plan["changed"], "changed": False, "diff": []}


def claim(play: Play, options: Options) -> Result:
    """Claim every target's change in the ledger, or refuse them all. A drain's exclusion is made here."""
    budget, ledger = Share.parse("max_unavailable", options["max_unavailable"]), ClusterLedger(play)
    plans = {name: play.result_of(name, _OBSERVED) for name in _targets(play, options)}
    run = ledger.begin_run(options, _reports(plans).values())
    for name in ledger.outdated(_reports(plans)):
        plans[name] = play.result_on(name, OBSERVE_SPEC, partial(observe, by=run.by), action=options["action"])
    requests = _requests(play, options, plans)
    ledger.visit_expired_claims(run, plans)

    with ledger.locked(run) as draft:
        approve_requests(draft, requests, budget, force=options["force"], deadline=options["drain_deadline"])
    claims = Claims.of(draft)

    is_drain, until = options["action"] == "drain", time.time() + options["drain_wait"]
    if is_drain and not play.is_check_mode:
        # The ledger's record of the drain holds the budget from here on, and the wait may take hours.
        with ledger.locked(run) as drained:
            release_claims(drained, claims, {})
    watched = {name: until for name, request in requests.items() if is_drain and request.report}
    notes = [*draft.notes, *((name, text) for name, plan in plans.items() for text in plan.get("left_out", ()))]
    show(grouped(notes, WARNING))
    return {"claims": pack(claims), "assignments": assignments(claims, ledger, watched), "until": until}


def apply(
    host: Channel, options: Options, assignment: Assignment, tell: Callable[[str], None], *, dry_run: bool
) -> Result:
    """Carry out one node's change, or watch its drain. Heal's nodes come here too."""
    result: Result = {}
    if assignment.change.visits_node:
        result = apply_change(host, options, assignment.change, dry_run=dry_run)
    elif assignment.watch_until is not None:
        result = end_drain(host, options, assignment.watch_until, tell, dry_run=dry_run)
    return result | {
        "changed": bool(result.get("changed") or assignment.changes_exclusion),
        "diff": [*assignment.exclusion_diff, *result.get("diff", ())],
    }


def release(play: Play, options: Options) -> Result:
    """Tell the ledger what became of each node, free the claims, and sum up."""
    claimed = play.variables[_CLAIMED]
    if "claims" not in claimed:
        results: dict[str, Result] = {name: {"failed": True} for name in _targets(play, options)}
        blame = {key: claimed[key] for key in ("failures", "failures_in_play")}
        return play.conclude(artifact=_artifact(play, options, results, failed=True)) | blame

    claims, ledger = unpack(Claims, claimed["claims"]), ClusterLedger(play)
    results = applied_results(play, claims)
    failures = [Failure(reason, name) for name, result in results.items() if (reason := failure_in(result))]
    draft: LedgerDraft | None = None
    try:
        if options["action"] == "drain" and not play.is_check_mode:
            failures += _await_drains(play, options, ledger, claims, claimed["until"])
            draft = LedgerDraft(ledger.unlocked, claims.run)
        elif claims.need_release and not play.is_check_mode:
            reports = reports_after(play, results)
            with ledger.locked(claims.run) as draft:
                release_claims(draft, claims, reports)
    except (HostError, Refusal) as error:
        failures += failures_of(error) if options["action"] == "drain" else [Failure(unreleased(error))]

    out = draft.working_gpus_out() if draft else claims.working_gpus_out
    title = "Would be out of service" if play.is_check_mode else "Out of service"
    show(
        [*((each.message, None) for each in failures), (f"{title} in the cluster: {counted(out, 'working GPU')}", None)]
    )
    return play.conclude(failures, _artifact(play, options, results, failed=bool(failures)))


def _targets(play: Play, options: Options) -> list[str]:
    in_play = set(play.hosts)
    return [name for name in find_targets(play, options) if name in in_play]


def _reports(plans: Mapping[str, Mapping[str, str]]) -> dict[str, NodeReport]:
    return {name: unpack(NodeReport, plan["report"]) for name, plan in plans.items() if "report" in plan}


def _requests(play: Play, options: Options, plans: Mapping[str, Mapping[str, str]]) -> dict[str, Request]:
    """Give each target's request. A node that cannot be reached can still be drained; any other failure refuses."""
    requests, reports, at_fault = {}, _reports(plans), {}
    for name, plan in plans.items():
        if name in reports:
            requests[name] = Request(
                unpack(NodeChange, plan["order"]), reports[name], changes=bool(plan["would_change"])
            )
        elif plan.get("is_unreachable") and options["action"] == "drain":
            mark = operators_mark(who(play.variables), time.time(), options["reason"])
            requests[name] = Request(NodeChange(drain=mark), None, play.address_of(name))
        else:
            at_fault[name] = error_in(plan)
    if at_fault:
        raise Refusal.because_of(at_fault)
    return requests


def _await_drains(play: Play, options: Options, ledger: ClusterLedger, claims: Claims, until: float) -> list[Failure]:
    """Watch the drains at the ResourceManager, which also knows the nodes that cannot be reached."""
    names = {approved.host: name for name, approved in claims.approved.items()}
    active = ledger.unlocked.active_first[0]
    watch = partial(await_drains, hosts=list(names), until=until, tell=partial(show_about, active))
    draining = play.run_on(active, LEDGER_SPEC, watch)
    show([("The drain goes on; run again to see its end" if draining else "The drain has ended", None)])
    message = "The drain goes on after gpufleet_drain_wait; run again to see its end."
    return [Failure(message, names[host]) for host in draining if options["drain_wait"]]


def _artifact(play: Play, options: Options, results: Mapping[str, Result], *, failed: bool) -> Artifact:
    part = slice_name(play.hosts, is_sliced=options["sliced"])
    return published(options["action"] or "", of_changes(results, failed=failed), part)

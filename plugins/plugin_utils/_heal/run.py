"""A run of `heal`: `sweep_node` on each worker, `claim` once, the operator's Apply on each node, and `release` once."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ...module_utils._options import BUDGET, HOST, REPORT_DIR, SLICED, Spec
from ...module_utils._shell import excerpt
from .._ansible.display import show
from .._ansible.host_task import HostTask
from .._ansible.options import Options
from .._ansible.play import Play
from .._audit.files import write_files
from .._emptying.exclusion import exclusion_obstacle, settle_visit
from .._ledger.budget import Share
from .._ledger.claims import (
    CHANGE_FAILED,
    Claims,
    applied_results,
    assignments,
    failure_in,
    release_claims,
    reports_after,
    unreleased,
)
from .._ledger.cluster_ledger import ClusterLedger
from .._ledger.draft import ApprovedChange, LedgerDraft
from .._observe.channel import Channel
from .._output.artifact import published, slice_name
from .._output.capacity import largest_request_lines
from .._output.lines import ERROR, WARNING, grouped, paragraph
from .._output.results import Failure, HostError, Refusal, Result, error_in, failed, failures_of, message_of
from .._records.documents import pack, unpack
from .._records.node import HEAL
from .metrics_files import write_metrics
from .observe import SWEEP_SPEC, sweep_node
from .planner import Guards, note_attempt, plan_heal
from .report import Report, cluster_figures, heal_report, metrics, next_steps, of_heal, stop_message, summary
from .sweep import Sweep

CLAIM_SPEC: Spec = {
    **BUDGET,
    "heal_max_restarts": {"type": "int", "default": 5},
    "heal_breaker": {"type": "str", "default": "10%"},
    "heal_breaker_seconds": {"type": "int", "default": 3600},
    "heal_allow_last_gpu": {"type": "bool", "default": False},
}
RELEASE_SPEC = SLICED | BUDGET | REPORT_DIR
METRICS_SPEC: Spec = {**HOST, "metrics_dir": {"type": "str"}}
# The names under which the role registers its results.
_SWEPT, _CLAIMED = "__gpufleet_swept", "__gpufleet_claimed"


def claim(play: Play, options: Options) -> Result:
    """Plan the fleet, and claim the changes that the guards allow. A healthy fleet needs no lock."""
    guards, ledger = _guards(options), ClusterLedger(play)
    sweeps, unswept = _sweeps(play)
    run = ledger.begin_run(options)
    for name, remembered in ledger.outdated(run, {name: sweep.report for name, sweep in sweeps.items()}).items():
        try:
            sweeps[name] = play.run_on(name, HostTask(SWEEP_SPEC), partial(sweep_node, remembered=remembered))
        except HostError as error:
            del sweeps[name]
            unswept[name] = excerpt(error.reason, 300)
    is_enabled = any(sweep.policy.is_enabled for sweep in sweeps.values())
    acts = is_enabled and not play.is_check_mode

    preview = LedgerDraft(ledger.unlocked, run)
    decisions = plan_heal(preview, sweeps, guards, as_if_enabled=not is_enabled)
    draft, claims, failures, unwritten = preview, Claims(run), list[Failure](), None
    if acts:
        ledger.visit_expired_claims(run, [*sweeps, *unswept])
    if acts and (preview.approved or ledger.visited or any(write.ledger for write in preview.writes().values())):
        try:
            with ledger.locked(run) as locked:
                # Planned again, since another run or slice may have claimed the budget meanwhile.
                decided = plan_heal(locked, sweeps, guards)
            draft, claims, decisions = locked, Claims.of(locked), decided
            show(grouped([(each.host, f"will {each.text}") for each in decisions if not each.withheld], ""))
        except (HostError, Refusal) as error:
            show(paragraph(message_of(error), ERROR))
            failures, unwritten = list(failures_of(error)), message_of(error)

    remarks = {name: sweep.remarks for name, sweep in sweeps.items() if sweep.remarks}
    report = heal_report(draft, guards.budget, decisions, remarks, unswept, len(sweeps)) | {"acted": acts}
    if unwritten:
        _enter_results(report, dict.fromkeys(sweeps, failed(unwritten)))
    return {
        "changed": acts and not unwritten and draft.is_deliberate,
        "claims": pack(claims),
        "assignments": assignments(claims, ledger, {}),
        "report": pack(report),
        "claim_failures": pack(failures),
        # In the playbook, Release runs in a play of the claimed hosts alone.
        "first_worker": min(play.hosts),
    }


def release(play: Play, options: Options) -> Result:
    """Tell the ledger what became of each node, free the claims, and write the report and the metrics."""
    claimed = play.variables[_CLAIMED]
    if "claims" not in claimed:
        return {key: claimed[key] for key in ("failures", "failures_in_play")}
    claims, report = unpack(Claims, claimed["claims"]), unpack(dict, claimed["report"])
    results = applied_results(play, claims)
    to_show, largest_request = [] if report["swept"] else [Failure("No host could be swept.")], claims.largest_request
    if claims.approved:
        try:
            draft = _free_claims(play, claims, results)
            report |= cluster_figures(draft, Share.parse("max_unavailable", options["max_unavailable"]))
            largest_request = draft.cluster.largest_request
        except (HostError, Refusal) as error:
            to_show.append(Failure(unreleased(error)))
    _enter_results(report, results)
    already_shown = unpack(list[Failure], claimed["claim_failures"])
    already_shown += [Failure(CHANGE_FAILED, name) for name, result in results.items() if failure_in(result)]
    to_show += [Failure(message)] if (message := stop_message(report)) else []

    part = slice_name([claimed["first_worker"]], is_sliced=options["sliced"])
    files = metrics(report, int(time.time()), part or "all", succeeded=not (already_shown or to_show))
    to_show += _write_reports(report, files, Path(options["report_dir"]))
    to_show += [] if play.is_check_mode else _write_metrics(play, claims.run.lock_order, files)

    show([("", None), *summary(report), *largest_request_lines(claims.largest_request, largest_request, is_plan=False)])
    for failure in to_show:
        show(paragraph(f"{failure.host}: {failure.message}" if failure.host else failure.message, ERROR))
    show([*(() if already_shown else next_steps(report, play.command, is_check_mode=play.is_check_mode)), ("", None)])
    failures = [*already_shown, *to_show]
    return play.conclude(failures, published("heal", of_heal(report, failed=bool(failures)), part))


def _guards(options: Options) -> Guards:
    return Guards(
        budget=Share.parse("max_unavailable", options["max_unavailable"]),
        max_restarts=options["heal_max_restarts"],
        breaker=Share.parse("heal_breaker", options["heal_breaker"]),
        breaker_seconds=options["heal_breaker_seconds"],
        allow_last_gpu=options["heal_allow_last_gpu"],
    )


def _sweeps(play: Play) -> tuple[dict[str, Sweep], dict[str, str]]:
    """Give each worker's sweep, and why each of the others has none."""
    results = {name: play.result_of(name, _SWEPT) for name in play.batch}
    results |= {name: {"error": "it has failed earlier in this play"} for name in play.failed_earlier}
    sweeps = {name: unpack(Sweep, result["sweep"]) for name, result in results.items() if "sweep" in result}
    return sweeps, {name: excerpt(error_in(result), 300) for name, result in results.items() if name not in sweeps}


def _enter_results(report: Report, results: Mapping[str, Result]) -> None:
    """Add to each step that was taken what came of it."""
    for step in (step for step in report["steps"] if step["host"] in results and not step["withheld"]):
        result = results[step["host"]]
        step["error"] = failure_in(result)
        if step["kind"] in ("fence", "repair") and result.get("pending"):
            step["text"] += f" (pending: {result['pending']})"
        if step["kind"] == "drain" and result.get("waits_for"):
            step["text"] += f" (waiting for {result['waits_for']})"


def _free_claims(play: Play, claims: Claims, results: dict[str, Result]) -> LedgerDraft:
    """Free the claims, note each attempt for heal's back-off, and give the ledger as that leaves it."""
    reports = reports_after(play, results)
    with ClusterLedger(play).locked(claims.run) as draft:
        release_claims(draft, claims, reports)
        for name, approved in claims.approved.items():
            if approved.change.emptying and _has_fallen_back(draft, name, approved, results[name]):
                results[name] = {"changed": True}
            # A host that could not be reached was not restarted either.
            if not results[name].get("is_unreachable"):
                failure = failure_in(results[name])
                note_attempt(draft, approved.host, failure and excerpt(failure, 300))
    show(grouped(draft.notes, WARNING))
    return draft


def _has_fallen_back(draft: LedgerDraft, name: str, approved: ApprovedChange, result: Result) -> bool:
    """Enter what came of a node's emptying. Say whether it could not be shrunk, and gets YARN's own drain."""
    is_own = (drain := draft.entries[approved.host].drain) is not None and drain.mark.owner == HEAL
    if exclusion_obstacle(draft, approved.host) or (failure_in(result) and not is_own):
        return False
    was_excluded = draft.excludes(approved.host)
    settle_visit(draft, name, approved.host, result, falls_back=True)
    return failure_in(result) is not None and draft.excludes(approved.host) and not was_excluded


def _write_reports(report: Report, metrics_files: Mapping[str, str], directory: Path) -> list[Failure]:
    try:
        write_files({"heal.json": json.dumps(report, indent=1) + "\n", **metrics_files}, directory)
    except OSError as error:
        return [Failure(f"The reports cannot be written: {error}. Set gpufleet_report_dir.")]
    return []


def _write_metrics(play: Play, resourcemanagers: Sequence[str], files: Mapping[str, str]) -> list[Failure]:
    failures: list[Failure] = []
    for name in resourcemanagers:
        try:
            play.run_on(name, HostTask(METRICS_SPEC), partial(_write_metrics_on, files=files))
        except HostError as error:
            failures += failures_of(error)
    return failures


def _write_metrics_on(host: Channel, options: Options, files: Mapping[str, str]) -> None:
    if options["metrics_dir"]:
        write_metrics(host, options["metrics_dir"], files)

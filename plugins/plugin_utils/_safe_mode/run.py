"""A verb of safe mode on one ResourceManager's host, and on all of them in order."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...module_utils._options import MANAGE_CONFIG, PLAN_ONLY, RM_RESTART, SLICED, OptionError, Spec
from .._ansible.display import show, show_about
from .._ansible.host_task import HostTask
from .._ansible.invocation import who
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.changes import NodeReport
from .._ledger.node_report import REPORT_TASK, read_report
from .._observe.channel import Channel
from .._output.acts import will_do
from .._output.artifact import published
from .._output.lines import END_OF_CHECK, ERROR, WARNING, grouped, messages, next_step, paragraph
from .._output.results import Failure, HostError, Refusal, Result
from .._output.safe_mode_text import described
from .._transaction.host_plan import retry_when_overtaken
from .verbs import SafeModeHost, await_safe_mode, change_safe_mode

SAFE_MODE_SPEC: Spec = {
    **SLICED,
    **RM_RESTART,
    **MANAGE_CONFIG,
    **PLAN_ONLY,
    "safe_mode": {
        "type": "str",
        "choices": ["get", "enter", "leave", "wait", "restart", "arm", "disarm"],
        "default": "get",
    },
    "safe_mode_threshold": {"type": "raw"},
    "safe_mode_timeout": {"type": "int"},
    "safe_mode_startup_wait": {"type": "int", "default": 60},
}
SAFE_MODE_TASK = HostTask(SAFE_MODE_SPEC, "safe_mode")
_ACTS = {
    "enter": ("enter", "safe mode, in which new jobs are parked"),
    "restart": ("restart", "the ResourceManager in safe mode"),
    "leave": ("leave", "safe mode, so that parked jobs start"),
    "arm": ("arm", "safe mode for each start of the ResourceManager"),
    "disarm": ("disarm", "safe mode"),
}


@dataclass(frozen=True)
class Findings:
    """What a run has found before it changes any ResourceManager."""

    # This host's own plan, with the loans and the threshold of any other host that is in safe mode.
    plan: Mapping[str, Any] = field(default_factory=dict)
    # Those of the workers that are not registered.
    reports: Mapping[str, NodeReport] = field(default_factory=dict)


def run_verb(host: Channel, options: Options, play: Play, name: str, found: Findings, *, dry_run: bool) -> Result:
    """Carry out the verb on the host `name`."""
    verb = options["safe_mode"]
    if options["sliced"] and verb == "restart":
        raise OptionError("each slice would restart the ResourceManagers anew; run restart as one job")
    if verb == "wait" and not dry_run:
        began = found.plan.get("planned_at", time.time())
        return await_safe_mode(host, options, began, lambda lines: show_about(name, *lines))
    workers = {each: play.address_of(each) for each in play.workers} if verb in ("enter", "restart", "arm") else {}

    def attempt() -> Result:
        planner = partial(SafeModeHost.plan, workers=workers, reports=found.reports, before=found.plan)
        return change_safe_mode(host, options, who(play.variables), planner, dry_run=dry_run)

    result = attempt() if verb in ("get", "wait") else retry_when_overtaken(host, options, attempt)
    if not options["plan_only"]:
        show_about(name, *described(result["safe_mode"]))
    return result | {"planned_at": time.time()}


def run_on_cluster(play: Play, options: Options) -> Result:
    """Plan every ResourceManager, and then carry out the verb on each."""
    verb = options["safe_mode"]
    plans = {name: _run_on(play, name, Findings(), plan_only=True) for name in play.resourcemanagers}
    left_out = {name: plan["msg"] for name, plan in plans.items() if "safe_mode" not in plan}
    if not plans:
        raise Refusal("the inventory has no host in the group resourcemanagers, or gpufleet_resourcemanagers")
    # With one host down, the other can still be read, waited for and released.
    if len(left_out) == len(plans) or (left_out and verb not in ("get", "wait", "leave")):
        raise Refusal.because_of(left_out)

    reached = [name for name in plans if name not in left_out]
    reports = {}
    for worker in dict.fromkeys(each for name in reached for each in plans[name]["unknown_workers"]):
        with suppress(HostError):
            reports[worker] = play.run_on(worker, REPORT_TASK, read_report)
    # The active one's guard lends for as long as it lives, so it must be the one that lifts a shared hold.
    active_goes_first = verb == "leave" and any(plans[name]["shares_hold"] for name in reached)
    order, results = sorted(reached, key=lambda name: _is_active(plans[name]), reverse=active_goes_first), []
    acts = {name: will_do([_ACTS[verb]], is_check_mode=play.is_check_mode) for name in order if plans[name]["changed"]}
    show(grouped(acts.items(), ""))
    for name in order:
        of_peers = _of_peers([plans[each] for each in reached if each != name])
        results.append(_run_on(play, name, Findings(plans[name] | of_peers, reports), plan_only=False))
        show(grouped([(name, text) for text in messages(results[-1])], WARNING))
        if results[-1].get("failed") and verb not in ("get", "leave"):
            break
    return _outcome(play, verb, results, left_out)


def _run_on(play: Play, name: str, found: Findings, *, plan_only: bool) -> Result:
    work = partial(run_verb, play=play, name=name, found=found, dry_run=plan_only or play.is_check_mode)
    return play.result_on(name, SAFE_MODE_TASK, work, plan_only=plan_only)


def _of_peers(plans: list[Result]) -> Result:
    thresholds = [plan["threshold_in_force"] for plan in plans if plan["threshold_in_force"] is not None]
    return {
        "loans": [loan for plan in plans for loan in plan["loans"]],
        "threshold_in_force": next(iter(thresholds), None),
    }


def _is_active(result: Result) -> bool:
    return bool("safe_mode" in result and result["safe_mode"]["ha_state"] == "ACTIVE")


def _outcome(play: Play, verb: str, results: list[Result], left_out: Mapping[str, str]) -> Result:
    failures = [Failure(result["msg"], result["item"]) for result in results if result.get("failed")]
    artifact = None
    if not failures:
        state = results[-1]["safe_mode"]
        content = {"failed": bool(left_out), "is_on": state["on"], "is_armed": state["armed"]}
        artifact = published("safe_mode", content, None)
    # Only the active one's host knows whether jobs are parked, so a wait needs no other.
    if not (verb == "wait" and _is_active(results[-1])):
        failures += [Failure(reason, name) for name, reason in left_out.items()]
    for failure in failures:
        show(paragraph(f"{failure.host}: {failure.message}", ERROR))
    if play.is_check_mode and any(result["changed"] for result in results):
        show([END_OF_CHECK])
    elif any(result.get("safe_mode", {}).get("on") for result in results):
        show([next_step("To leave safe mode now", play.command("safe_mode", safe_mode="leave"))])
    return play.conclude(failures, artifact) | {
        "changed": any(result["changed"] for result in results),
        "diff": [diff for result in results for diff in result.get("diff", ()) if play.shows_diff],
        "resourcemanagers": [{"failed": False, **result, "diff": []} for result in results],
    }

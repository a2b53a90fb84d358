"""A run of `configure`: a plan on each worker, `claim` once, the workers in batches, and `release` once."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ...module_utils._options import BUDGET, SLICED, Spec
from .._ansible.display import show, show_about
from .._ansible.host_task import HostTask
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.budget import Share
from .._ledger.changes import NodeChange
from .._ledger.claims import Claims, free_claims, reports_in
from .._ledger.cluster_ledger import ClusterLedger
from .._ledger.cluster_state import ClusterState
from .._ledger.node_report import REPORT_TASK, read_report
from .._out_of_service.apply import NODE_SPEC
from .._out_of_service.drain import end_drain
from .._output.artifact import of_changes, published, slice_name
from .._output.lines import ERROR, WARNING, grouped, paragraph
from .._output.results import HostError, Refusal, Result, failures_of
from .._records.documents import pack
from .._records.node import CONFIGURE
from . import emptying
from .resourcemanagers import configure_resourcemanagers, plan_resourcemanagers
from .rollout import ROLLOUT_SPEC, Plans, plan_rollout, rollout_settings
from .summary import summary
from .worker import WORKER_SPEC, configure_worker

RELEASE_SPEC: Spec = {**SLICED, **BUDGET, "empty_nodes": {"type": "bool", "default": False}}
CLAIM_SPEC = RELEASE_SPEC | ROLLOUT_SPEC | {"state": WORKER_SPEC["state"]}
_WORKER_TASK = HostTask(WORKER_SPEC, "nodemanager_config")
_END_DRAIN_TASK = HostTask(NODE_SPEC, "node_service")
# The names under which the role registers its results.
_PLANNED, _CLAIMED, _CONFIGURED = "__configure_plan", "__configure_rollout", "__configure_worker"


def claim(play: Play, options: Options) -> Result:
    """Order the rollout, configure the ResourceManagers, and readmit the workers that an earlier run has emptied."""
    settings, ledger = rollout_settings(options), ClusterLedger(play)
    cluster = _readable_cluster(ledger, options)
    # Nothing is installed on a ResourceManager, so there is nothing to remove.
    managers = [] if options["state"] == "absent" else play.resourcemanagers
    plans = {name: play.result_of(name, _PLANNED) for name in play.hosts}
    emptied = emptying.emptied_nodes(cluster, set(play.hosts)) if cluster else {}
    lost = ledger.lost_records(reports_in(plans)) if cluster or managers else {}
    orders = {}
    for name in [*emptied, *lost]:
        change = replace(emptied.get(name, NodeChange(CONFIGURE)), remembered=lost.get(name))
        plans[name], orders[name] = _plan_again(play, name, change, rm_knows_gpus=bool(managers))
    of_managers = plan_resourcemanagers(play, managers, plans)
    rollout, lines = plan_rollout(plans, of_managers, options, is_check_mode=play.is_check_mode)
    show([("", None), *lines, ("", None)])

    results: list[Result] = []
    try:
        configure_resourcemanagers(play, rollout, of_managers, results)
        if emptied:
            with ledger.locked(ledger.begin_run(options)) as draft:
                emptying.readmit(draft, emptied)
            show(grouped(draft.notes, WARNING))
    except (HostError, Refusal) as error:
        return _stop(play, "No worker was changed", error) | {"changed": any(each["changed"] for each in results)}
    return {
        **play.conclude(),
        **rollout,
        **settings,
        "changed": bool(emptied) or any(result["changed"] for result in results),
        "diff": [*(diff for result in results for diff in result["diff"]), *ledger.diff] if play.shows_diff else [],
        # In check mode the ResourceManagers have not really changed.
        "rm_knows_gpus": any(result["knows_gpus"] for result in results),
        "orders": orders,
        "canaries": _canaries(rollout["workers"], plans) if settings["canary_tasks"] else [],
        "restarting": [name for name in rollout["workers"] if plans[name]["restarted"]],
        "managers": {each["item"]: {key: each.get(key) for key in ("acts", "pending")} for each in results},
        "uses_ledger": cluster is not None and (options["empty_nodes"] or emptying.has_our_drains(cluster)),
    }


def release(play: Play, options: Options) -> Result:
    """Drain the workers whose restart waits for an empty node, as far as the budget allows, and publish the result."""
    claimed, part = play.variables[_CLAIMED], slice_name(play.hosts, is_sliced=options["sliced"])
    configured = {name: done for name in play.hosts if (done := play.result_of(name, _CONFIGURED))}
    try:
        result = _empty_workers(play, options) if claimed["uses_ledger"] else {}
    except (HostError, Refusal) as error:
        return _stop(play, "The hosts are configured, but the busy ones could not be emptied", error)
    show(summary(play, {**claimed["managers"], **configured}, is_emptying=bool(result.get("changed"))))
    return result | play.conclude(artifact=published("configure", of_changes(configured, failed=False), part))


def _stop(play: Play, state: str, error: Exception) -> Result:
    """End a run that may have changed hosts already, so that its message must not say that nothing was changed."""
    show(paragraph(f"{state}: {error}", ERROR))
    return play.conclude(failures_of(error))


def _readable_cluster(ledger: ClusterLedger, options: Options) -> ClusterState | None:
    """Read the ledger. Unless nodes are to be emptied, a cluster that cannot be read is for configure to mend."""
    Share.parse("max_unavailable", options["max_unavailable"])
    try:
        cluster = ledger.unlocked
    except Refusal:
        if options["empty_nodes"]:
            raise
        return None
    if resized := [host for view in cluster.managers.values() for host in view.resized_nodes]:
        raise Refusal(
            f"{resized[0]} has safe mode's loan, which a restart would keep; wait for safe mode to end, or leave it"
        )
    return cluster


def _canaries(changing: list[str], plans: Plans) -> list[str]:
    return [name for name in changing if name == changing[0] or plans[name]["is_unproven_canary"]]


def _plan_again(play: Play, name: str, change: NodeChange, *, rm_knows_gpus: bool) -> tuple[Result, str]:
    """Plan a worker anew with what the ledger adds. Give the plan, and the packed change that names this node."""
    work = partial(configure_worker, dry_run=True)
    plan = play.result_on(name, _WORKER_TASK, work, order=pack(change), rm_knows_gpus=rm_knows_gpus)
    report = reports_in({name: plan}).get(name)
    return plan, pack(replace(change, node=report.identity if report else None))


def _empty_workers(play: Play, options: Options) -> Result:
    ledger, changed = ClusterLedger(play), False
    results = {name: play.result_of(name, _CONFIGURED) or play.result_of(name, _PLANNED) for name in play.hosts}
    reports = reports_in(results)
    run = ledger.begin_run(options)
    for name in ledger.outdated(run, reports):
        reports[name] = play.run_on(name, REPORT_TASK, read_report)
    for name in (name for name in emptying.still_draining(ledger.unlocked) if name in results):
        end = partial(end_drain, until=0, tell=partial(show_about, name), dry_run=play.is_check_mode)
        if (ended := play.run_on(name, _END_DRAIN_TASK, end)).get("failed"):
            raise HostError(name, ended["msg"])
        changed |= ended["changed"]
    ledger.visit_expired_claims(run, reports)

    waiting = [name for name in reports if results[name]["awaits_empty_node"] and options["empty_nodes"]]
    with ledger.locked(run) as draft:
        emptying.empty_nodes(draft, reports, waiting, Share.parse("max_unavailable", options["max_unavailable"]))
    if draft.approved and not play.is_check_mode:
        free_claims(ledger, Claims.of(draft), {})
    show(grouped(draft.notes, WARNING))
    changed |= any(approved.changes_exclusion for approved in draft.approved.values())
    return {"changed": changed, "diff": ledger.diff if play.shows_diff else []}

"""Brings one ResourceManager's files to what the fleet's GPUs call for, and restarts it where that loses no work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._cluster.http import entries
from ...module_utils._cluster.view import ClusterUnavailable
from .._hadoop import java, keys, resource_types
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import CAPACITY_SCHEDULER
from .._hadoop.files import ConfigUnknown
from .._hadoop.resourcemanager_start import predict_rm_start, scheduler_config, uses_capacity_scheduler
from .._hadoop.version import release_of
from .._host.channel import Channel
from .._host.documents import read_document
from .._host.resourcemanager import Master, ask, ask_cluster, ha_state, identity, observe_master
from .._host.transaction import Restart, intent_path
from .._plan import settings
from .._plan.settings import Wanted
from .._plan.site_changes import SiteChanges, differing
from .._rules.running import changed_settings
from .step import (
    Result,
    Step,
    carry_out,
    commands,
    knows_gpus,
    loaded,
    manages_files,
    may_start,
    rm_variables,
    values_to_set,
    would_not_start,
)

_CALCULATOR_EFFECT = (
    "DominantResourceCalculator makes vcores count for every job, CPU jobs too: a node then runs no more containers "
    "than it has vcores for, whatever memory is free."
)
_RECOVERY = (keys.RM_RECOVERY, keys.RM_WORK_PRESERVING, keys.RM_STORE)
_FORGETFUL_STORES = ("NullRMStateStore", "MemoryRMStateStore")


def configure_master(run: Channel, options: Mapping[str, Any], *, dry_run: bool) -> Result:
    master = observe_master(run, options)
    found = master.survey
    config, extended = loaded(found, master.files)
    cluster: Mapping[str, Any] | None
    try:
        cluster = ask_cluster(run, options, found, live_maximum=False)
    except ClusterUnavailable:
        cluster = None
    own_id, own_url = identity(found, config)
    state = ha_state(found, own_url)
    facts = {"ha_state": state, "knows_gpus": bool(cluster and knows_gpus(cluster))}

    wanted = list(_wanted(master, config, extended, cluster, options))
    if not manages_files(found, options):
        return carry_out(
            run, Step(found, values_to_set=values_to_set(extended, wanted), facts=facts), options, dry_run=dry_run
        )
    site = SiteChanges(found)
    site.apply(wanted)
    files = site.files()
    assert files.extended is not None
    start = predict_rm_start(files, release_of(found.version))
    if start.will_start is False and start.cause:
        raise would_not_start(found, start.cause)

    step = Step(found, site.changes(), configs=[extended, files.extended], facts=facts)
    if uses_capacity_scheduler(config) and extended.trimmed(keys.CALCULATOR) != files.extended.trimmed(keys.CALCULATOR):
        step.effects["gpufleet_allow_calculator_change"] = _CALCULATOR_EFFECT
    path = intent_path(options["state_dir"], found)
    intent = read_document(path, found.user.read_file(path))
    stale = master.in_force and any(changed_settings(files.extended, master.in_force))
    is_running = found.choice.daemon is not None
    if not is_running and not may_start(
        found, options, could_start=master.startup.will_start, interrupted=intent is not None
    ):
        step.warnings.append("the ResourceManager is stopped, and stays so; gpufleet_start_stopped would start it")
    elif differing(extended, files.extended) or stale or intent is not None or not is_running:
        preserves_work = _preserves_work(master, extended, files.extended)
        step.pending = _obstacle(master, cluster, preserves_work) if is_running else None
        if step.pending:
            step.changes = []
        else:
            manual = config.boolean(keys.RM_HA, False) and not config.boolean(keys.RM_AUTOMATIC_FAILOVER, True)
            was_active = state == "ACTIVE" or bool(intent and intent.get("was_active") and cluster is None)
            variables = {
                **rm_variables(found, cluster or {"resourcemanagers": [{"url": own_url}]}),
                "own_url": own_url,
                "activate_as": own_id if manual and was_active else "",
                "needs_idle": not preserves_work,
                "expected_nodes": sum(node["state"] == "RUNNING" for node in (cluster["nodes"] if cluster else ())),
            }
            step.restart = Restart(*commands(found, options), variables, {"was_active": was_active})
            facts["knows_gpus"] = True
    return carry_out(run, step, options, dry_run=dry_run)


def _wanted(
    master: Master,
    config: Configuration,
    extended: Configuration,
    cluster: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Iterator[Wanted]:
    yield from settings.type_settings(config, [*options["resource_types"], *options["workers_types"]])
    if uses_capacity_scheduler(config) and extended.trimmed(keys.CALCULATOR) != keys.DOMINANT_CALCULATOR:
        yield Wanted(keys.CALCULATOR, keys.DOMINANT_CALCULATOR, CAPACITY_SCHEDULER)
    in_a_store = uses_capacity_scheduler(config) and master.files and scheduler_config(master.files) is None
    if in_a_store and keys.GPU not in resource_types.declared_types(config):
        message = "the scheduler's configuration is in a store, where its calculator cannot be seen"
        raise ConfigUnknown(message, f"Set {keys.CALCULATOR} there, and declare {keys.GPU}, by hand; then run again.")

    # Never lowered: a run under --limit, or while a node is down, does not see the largest one.
    registered = [(node["total"] or {}).get(keys.GPU) or 0 for node in (cluster["nodes"] if cluster else ())]
    largest = max([options["largest_node"] or 0, *registered])
    present = java.parse_setting_integer(config.get(keys.GPU_MAXIMUM) or "", 64)
    if largest and (present is None or present < largest):
        yield Wanted(keys.GPU_MAXIMUM, str(largest), "resource-types.xml")
    yield from settings.users_properties(options["rm_properties"])


def _preserves_work(master: Master, before: Configuration, after: Configuration) -> bool:
    """The running daemon must keep its state, and the next one must read it from the same place."""
    values = {name: (value or "").strip() for name, value in (master.in_force or {}).items()}
    recovers = (
        values.get(keys.RM_RECOVERY, "").lower() == "true"
        and values.get(keys.RM_WORK_PRESERVING, "").lower() != "false"
    )
    same = all(values.get(name, "").lower() == after.trimmed(name).lower() for name in _RECOVERY)
    moves = any(
        word in name for name in differing(before, after) for word in ("state-store", "zk.address", "zk-address")
    )
    return recovers and same and not moves and not values.get(keys.RM_STORE, "").endswith(_FORGETFUL_STORES)


def _obstacle(master: Master, cluster: Mapping[str, Any] | None, preserves_work: bool) -> str | None:
    if cluster is None:
        return "no ResourceManager is active, so what a restart would lose is unknown"
    if draining := [node["host"] for node in cluster["nodes"] if node["state"] == "DECOMMISSIONING"]:
        return (
            f"a restart would end the drain of {', '.join(draining[:5])} and kill its work; run again when that is over"
        )
    if preserves_work:
        return None
    live = ask(
        master.survey,
        f"{cluster['active']}/ws/v1/cluster/apps",
        states="NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING",
        limit="1",
    )
    if live is None or entries(live, "apps", "app"):
        return "a restart would kill the applications, without work-preserving recovery; run again when none runs"
    return None

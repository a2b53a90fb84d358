"""Brings one ResourceManager's files to what the fleet's GPUs call for, and restarts it where that loses no work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._cluster.view import ClusterUnavailable
from ...module_utils._safe_mode.episode import RESTART, Episode
from .._audit.rules.running import changed_settings
from .._hadoop import java, keys, resource_types
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import CAPACITY_SCHEDULER
from .._hadoop.files import ConfigUnknown
from .._hadoop.resourcemanager_start import predict_rm_start, scheduler_config, uses_capacity_scheduler
from .._hadoop.version import release_of
from .._observe.channel import Channel
from .._observe.daemon import loaded, manages_files
from .._observe.resourcemanager import Master, ask_cluster, ha_state, identity, observe_master, started_on
from .._observe.safe_mode_state import read_safe_mode
from .._output.results import Result
from .._safe_mode.guard_files import safe_mode_hooks
from .._settings import settings
from .._settings.settings import Wanted
from .._settings.site_changes import SiteChanges, differing
from .._transaction.daemon_commands import knows_gpus, may_start
from .._transaction.host_plan import Step, carry_out, check_reads_its_own_files, values_to_set, would_not_start
from .._transaction.resourcemanager_restart import plan_rm_restart, read_intent

_CALCULATOR_EFFECT = (
    "DominantResourceCalculator makes vcores count for every job, CPU jobs too: a node then runs no more containers "
    "than it has vcores for, whatever memory is free."
)


def configure_master(run: Channel, options: Mapping[str, Any], *, dry_run: bool) -> Result:
    master = observe_master(run, options)
    found = master.survey
    config, extended = loaded(found, master.files)
    cluster: Mapping[str, Any] | None
    try:
        cluster = ask_cluster(run, options, found, live_maximum=False)
    except ClusterUnavailable:
        cluster = None
    state = ha_state(found, identity(found, config)[1])
    facts = {"ha_state": state, "knows_gpus": bool(cluster and knows_gpus(cluster)), "under_safe_mode": False}

    wanted = list(_wanted(master, config, extended, cluster, options))
    if not manages_files(found, options):
        return carry_out(
            run, Step(found, values_to_set=values_to_set(extended, wanted), facts=facts), options, dry_run=dry_run
        )
    check_reads_its_own_files(config)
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
    intent = read_intent(master, options)
    stale = master.in_force and any(changed_settings(files.extended, master.in_force))
    is_running = found.choice.daemon is not None
    if not is_running and not may_start(
        found, options, could_start=master.startup.will_start, interrupted=intent is not None
    ):
        step.warnings.append("the ResourceManager is stopped, and stays so; gpufleet_start_stopped would start it")
    elif differing(extended, files.extended) or stale or intent is not None or not is_running:
        mode = read_safe_mode(found, config, options["state_dir"])
        planned = plan_rm_restart(master, cluster, files.extended, options, awaits_nodes=True)
        if isinstance(planned, str):
            step.pending, step.changes = planned, []
        else:
            step.restart, facts["knows_gpus"] = planned, True
        if step.restart and mode.armed:
            old_start = started_on(found, cluster["active"]) if cluster else None
            episode = Episode(RESTART, list(mode.armed.threshold), mode.armed.timeout, "configure", old_start=old_start)
            step.hooks, facts["under_safe_mode"] = safe_mode_hooks(options, episode, is_up=bool(cluster)), True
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

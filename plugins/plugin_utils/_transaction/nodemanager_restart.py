"""The safe restart of a NodeManager: the one way in which anything here restarts it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster.replies import LIVE_STATES
from .._hadoop import keys, resource_types, web_addresses
from .._hadoop.configuration import Configuration
from .._hadoop.files import ConfigUnknown
from .._hadoop.startup import Startup
from .._observe import web
from .._observe.channel import Channel
from .._observe.node_state import Situation, observe_situation
from .._output.results import Result
from .daemon_commands import commands, knows_gpus, may_start, rm_variables
from .host_plan import Step, carry_out, would_not_start
from .transaction import Restart


@dataclass(frozen=True)
class Wait:
    """Why a restart cannot be made now."""

    reason: str
    # It could on an empty node.
    for_containers: bool = False
    # The daemon is just starting, ending or registering.
    is_passing: bool = False


@dataclass(frozen=True)
class Terms:
    # Our drop-in is in place by the time of the stop.
    fixes_kill_mode: bool = False
    # The transaction looks at who holds what, so GPUs may leave the list under containers.
    looks: bool = False
    # The new list still has a fenced GPU.
    keeps_waiting: bool = False
    # For a node whose drain has been lifted: the overrides from before it.
    readmitted: Mapping[str, int] | None = None


def plan_restart(
    situation: Situation, after: Configuration, start: Startup, options: Mapping[str, Any], terms: Terms
) -> Restart | Wait:
    """The restart into the configuration `after`."""
    worker, found, node = situation.worker, situation.worker.survey, situation.node_at_rm
    stop, start_command = commands(found, options)
    gpus = len(start.devices or ()) or start.static_gpus or 0
    if wait := obstacle(situation, options, gpus, readmitted=terms.readmitted is not None):
        return wait

    pairs_from = None if terms.looks else start
    hazards = situation.hazards(after, pairs_from, fixes_kill_mode=terms.fixes_kill_mode)
    lethal = () if options["allow_killing_containers"] else hazards.lethal
    if reason := situation.needs_empty_node(after, pairs_from):
        return Wait(reason, for_containers=True)
    if situation.is_busy and lethal:
        return Wait(
            f"a restart would kill the running containers: {' and '.join(lethal)}; "
            "run again when the node is idle, or set gpufleet_allow_killing_containers",
            for_containers=True,
        )

    overrides, has_override = situation.overrides(after)
    overrides = {**(terms.readmitted or {}), **overrides}
    lowered = overrides | {keys.GPU: 0}
    variables = {
        **node_variables(situation, after, lowered if terms.keeps_waiting else overrides, gpus),
        "old_overrides": _words(lowered if situation.marks.waiting else _within(overrides, situation.gpus_in_force)),
        "unit": found.unit["Id"] if found.unit and not options["nm_stop_command"] else "",
        "needs_idle": bool(hazards.absolute or lethal),
        "keeps_containers": not hazards.lethal and not options["allow_killing_containers"],
        "was_healthy": bool(worker.running and node and node["state"] == "RUNNING"),
        "has_override": has_override,
    }
    return Restart(stop, start_command, variables, {"overrides": overrides})


def node_variables(
    situation: Situation, after: Configuration, overrides: Mapping[str, int], gpus: int
) -> dict[str, object]:
    """What restart_nodemanager.sh needs to ask for the node, and to resize it."""
    names, node = ["memory-mb", "vcores", *resource_types.declared_types(after)], situation.node_at_rm
    overrides = _within(overrides, gpus)
    return {
        **rm_variables(situation.worker.survey, None if isinstance(situation.cluster, str) else situation.cluster),
        "node_id": node["id"] if node else "",
        "old_url": _url(situation, situation.config),
        "new_url": _url(situation, after),
        "resource_names": " ".join(
            name for name in names if name in (*situation.total, *names[:2], keys.GPU, *overrides)
        ),
        "overrides": _words(overrides),
        "expected_gpus": overrides.get(keys.GPU, gpus),
    }


def _within(overrides: Mapping[str, int], gpus: int) -> dict[str, int]:
    return {name: min(amount, gpus) if name == keys.GPU else amount for name, amount in overrides.items()}


def _words(overrides: Mapping[str, int]) -> str:
    return " ".join(f"{name}={amount}" for name, amount in overrides.items())


def obstacle(situation: Situation, options: Mapping[str, Any], gpus: int, *, readmitted: bool = False) -> Wait | None:
    running, node, cluster = situation.worker.running, situation.node_at_rm, situation.cluster
    if isinstance(cluster, str):
        return Wait(cluster)
    if node and node["state"].startswith("DECOMMISSION") and not (readmitted and running is None):
        return Wait(f"the node is {node['state']}", is_passing=readmitted)
    if gpus and not (knows_gpus(cluster) or options.get("rm_knows_gpus")):
        return Wait(f"the running ResourceManager does not know {keys.GPU} yet")
    if running and running.trouble:
        return Wait(f"the running NodeManager {running.trouble}", is_passing=True)
    if running and (node is None or node["state"] not in LIVE_STATES):
        return Wait("the running NodeManager is not registered at the ResourceManager", is_passing=True)
    return None


def _url(situation: Situation, config: Configuration) -> str:
    address = web_addresses.nodemanager_address(config)
    if address is None or address[1] == 0:
        raise ConfigUnknown("the NodeManager's web address has no fixed port", "Set yarn.nodemanager.webapp.address.")
    return web.local_url(situation.worker.survey, config, *address)


def is_left_stopped(situation: Situation, options: Mapping[str, Any]) -> bool:
    worker = situation.worker
    interrupted = situation.interrupted is not None
    return worker.running is None and not may_start(
        worker.survey, options, could_start=worker.startup.will_start, interrupted=interrupted
    )


def restart_nodemanager(run: Channel, options: Mapping[str, Any], *, dry_run: bool) -> Result:
    """With the files as they are."""
    situation = observe_situation(run, options)
    start, step = situation.worker.startup, Step(situation.worker.survey)
    if start.will_start is False and start.cause:
        raise would_not_start(step.found, start.cause)
    planned = plan_restart(
        situation, situation.config, start, options, Terms(keeps_waiting=bool(situation.marks.waiting))
    )
    step.restart, step.pending = (None, planned.reason) if isinstance(planned, Wait) else (planned, None)
    return carry_out(run, step, options, dry_run=dry_run)

"""The safe restart of a NodeManager: the one way in which anything here restarts it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...module_utils._cluster.replies import LIVE_STATES
from ...module_utils._cluster.view import ClusterUnavailable
from ...module_utils._gpu.health import judge, policy_from
from ...module_utils._gpu.model import HostHealth
from .._hadoop import discovery, keys, resource_types, web_addresses
from .._hadoop.configuration import Configuration
from .._hadoop.device_list import Device
from .._hadoop.files import ConfigUnknown
from .._hadoop.nodemanager_start import uses_gpu_plugin
from .._hadoop.startup import Startup
from .._host import web
from .._host.channel import Channel
from .._host.documents import damaged, read_document
from .._host.nodemanager import Worker, observe_worker
from .._host.record import NAME as RECORD
from .._host.record import NO_MARKS, Marks, Record, read_record
from .._host.resourcemanager import await_cluster
from .._host.transaction import Restart, intent_path
from .._plan import nodemanager_restart as rules
from .._plan.marks import identified
from .daemon import commands, knows_gpus, may_start, rm_variables
from .step import Result, Step, carry_out, loaded, would_not_start


@dataclass(frozen=True)
class Wait:
    """Why a restart cannot be made now."""

    reason: str
    # It could on an empty node.
    for_containers: bool = False
    # The daemon is just starting, ending or registering.
    is_passing: bool = False


@dataclass(frozen=True)
class Situation:
    """A worker, and the ResourceManager's view of it."""

    worker: Worker
    health: HostHealth
    config: Configuration
    extended: Configuration
    # The reason instead, if no ResourceManager answers.
    cluster: Mapping[str, Any] | str
    # The overrides noted by a restart that did not finish; None if there was none.
    interrupted: Mapping[str, int] | None
    record: Record | None

    @property
    def marks(self) -> Marks:
        return self.record.marks if self.record else NO_MARKS

    @cached_property
    def node_at_rm(self) -> Mapping[str, Any] | None:
        nodes = [] if isinstance(self.cluster, str) else self.cluster["nodes"]
        if self.worker.running and self.worker.running.node_id:
            return next((node for node in nodes if node["id"] == self.worker.running.node_id), None)
        names = {self.config.trimmed(keys.NM_ADDRESS).rpartition(":")[0], *self.worker.survey.host_names}
        own = [node for node in nodes if node["host"] in names]
        return max(
            own, key=lambda node: (node["state"] in LIVE_STATES, node["state"] == "DECOMMISSIONED"), default=None
        )

    @property
    def in_force(self) -> Configuration:
        return (self.worker.running and self.worker.running.settings) or self.config

    @property
    def is_busy(self) -> bool:
        return rules.is_busy(self.worker, self.node_at_rm)

    @property
    def devices_in_use(self) -> tuple[Device, ...] | None:
        return rules.devices_in_use(self.worker, self.health)

    @property
    def has_operators_list(self) -> bool:
        config, problems = self.config, self.worker.startup.problems
        faulty = any(problem.rule.startswith(("device-list", "no-usable")) for problem in problems)
        return uses_gpu_plugin(config) and not discovery.is_automatic(config) and not faulty

    @property
    def total(self) -> Mapping[str, int]:
        """What the ResourceManager has for the running daemon. A draining node's total is only what is in use."""
        node = self.node_at_rm
        return node["total"] or {} if node and node["state"] != "DECOMMISSIONING" and self.worker.running else {}

    @property
    def gpus_in_force(self) -> int:
        count = self.worker.running.gpu_count if self.worker.running else 0
        # With `auto` and a lost GPU, the daemon cannot tell.
        count = len(self.health.gpus) if count is None else count
        return count or rules.static_amounts(self.worker, [keys.GPU]).get(keys.GPU, 0)

    def overrides(self, after: Configuration) -> tuple[dict[str, int], bool]:
        """The operator's, and whether one is surely so."""
        wanted, known = rules.overrides(self.worker, self.in_force, after, self.total)
        limit = rules.operators_gpus(self.marks, self.total.get(keys.GPU), self.gpus_in_force)
        if self.interrupted is not None:
            wanted, limit = wanted | dict(self.interrupted), self.interrupted.get(keys.GPU)
        return (wanted, known) if limit is None else (wanted | {keys.GPU: limit}, True)

    def hazards(self, after: Configuration, start: Startup | None, *, fixes_kill_mode: bool) -> rules.Hazards:
        pairs = (self.devices_in_use, start.devices or ()) if start else None
        return rules.hazards(self.worker, self.in_force, after, pairs, fixes_kill_mode=fixes_kill_mode)

    def needs_empty_node(self, after: Configuration, start: Startup | None) -> str | None:
        """Why these files must not be in place while the present containers live, whoever starts the daemon."""
        reasons = self.hazards(after, start, fixes_kill_mode=True).absolute if self.is_busy else ()
        return (
            f"containers are running, and {' and '.join(reasons)}; run again when the node is empty"
            if reasons
            else None
        )


def observe_situation(run: Channel, options: Mapping[str, Any]) -> Situation:
    policy_from(options)
    worker = observe_worker(run, options, with_gpus=True)
    loaded(worker.survey, worker.files)
    cluster: Mapping[str, Any] | str
    try:
        cluster = await_cluster(run, options, worker.survey)
    except ClusterUnavailable as error:
        cluster = str(error)
    return situation_of(worker, options, cluster)


def situation_of(worker: Worker, options: Mapping[str, Any], cluster: Mapping[str, Any] | str) -> Situation:
    config, extended = loaded(worker.survey, worker.files)
    assert worker.gpus is not None
    path = intent_path(options["state_dir"], worker.survey)
    intent = read_document(path, worker.survey.user.read_file(path))
    if intent is not None and not isinstance(intent.get("overrides"), dict):
        raise damaged(path)
    path = f"{options['state_dir']}/{RECORD}"
    record = read_record(path, worker.survey.user.read_file(path))
    health = identified(judge(worker.gpus, policy_from(options)), record.gpus if record else ())
    return Situation(worker, health, config, extended, cluster, None if intent is None else intent["overrides"], record)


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

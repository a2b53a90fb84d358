"""Safe mode as one ResourceManager's host has it. Reading needs no Python there."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from ...module_utils._cluster import replies
from ...module_utils._cluster.http import entries, number, text
from ...module_utils._cluster.node_state import YarnState
from ...module_utils._cluster.replies import ClusterNode
from ...module_utils._safe_mode import episode as files
from ...module_utils._safe_mode import hold, loan
from ...module_utils._safe_mode.episode import Episode
from ...module_utils._safe_mode.threshold import Need, largest_request, progress
from ...module_utils._shell import command
from .._hadoop import keys
from .._hadoop.configuration import Configuration
from .._hadoop.daemon_files import CAPACITY_SCHEDULER
from .._records.documents import read_as
from .._records.node import timestamp
from .daemon import Daemon
from .resourcemanager import ask

RECORDS = (files.SETTINGS, files.STATE, files.FLEET)
_RELEASE_SECONDS = 90
STORE = "yarn.scheduler.configuration.store.class"


@dataclass(frozen=True)
class Armed:
    threshold: tuple[Need, ...]
    timeout: int
    # The start-up wait that we set, and the operator's from before.
    wait: str | None = None
    old_wait: str | None = None


@dataclass(frozen=True)
class Settings:
    scheduler: str
    file: str
    user: str
    own_url: str
    peer_urls: tuple[str, ...]
    armed: Armed | None = None


@dataclass(frozen=True)
class KnownNode:
    # In the inventory.
    name: str | None
    size: dict[str, int] | None


@dataclass(frozen=True)
class KnownFleet:
    nodes: dict[str, KnownNode] = field(default_factory=dict)

    @property
    def sizes(self) -> dict[str, dict[str, int] | None]:
        return {host: node.size for host, node in self.nodes.items()}


@dataclass(frozen=True)
class Left:
    time: int
    reason: str


@dataclass(frozen=True)
class State:
    episode: Episode | None
    last: Left | None = None


@dataclass(frozen=True)
class SafeMode:
    settings: Settings | None
    fleet: KnownFleet
    episode: Episode | None
    last: Left | None
    file_has_hold: bool
    has_guard: bool
    now: int

    @property
    def armed(self) -> Armed | None:
        return self.settings.armed if self.settings else None

    @property
    def is_on(self) -> bool:
        return self.file_has_hold or bool(self.episode and not self.episode.is_released)

    @property
    def loans(self) -> list[loan.TemporaryResize]:
        return self.episode.loans if self.episode else []

    @property
    def is_stuck(self) -> bool:
        """Whether the guard lives, and should have ended safe mode by now."""
        episode = self.episode
        if not (episode and self.has_guard):
            return False
        return bool(episode.leaving and episode.trouble) or self.now > episode.deadline + _RELEASE_SECONDS

    @property
    def is_abandoned(self) -> bool:
        return (self.file_has_hold or self.episode is not None) and not self.has_guard


def scheduler_of(daemon: Daemon, config: Configuration) -> tuple[str | None, str]:
    """Give the scheduler's kind, or None for one without a hold, and its file."""
    if config.trimmed(keys.SCHEDULER) == keys.FAIR_SCHEDULER:
        name = config.trimmed(keys.FAIR_ALLOCATIONS).removeprefix("file://")
        return (None, name) if "://" in name else (hold.FAIR, posixpath.join(daemon.conf_dir or "", name))
    if config.trimmed(keys.SCHEDULER) != keys.CAPACITY_SCHEDULER:
        return None, ""
    return (
        (hold.CAPACITY, f"{daemon.conf_dir}/{CAPACITY_SCHEDULER}")
        if config.trimmed(STORE, "file") == "file"
        else (hold.MUTABLE, "")
    )


def read_safe_mode(daemon: Daemon, config: Configuration, state_dir: str) -> SafeMode:
    settings_path, state_path, fleet_path = paths = [f"{state_dir}/{name}" for name in RECORDS]
    read = daemon.user.read_file
    daemon.user.fetch(paths)
    state = read_as(State, state_path, read(state_path)) or State(None, None)
    episode = state.episode
    kind, path = scheduler_of(daemon, config)
    has_hold, content = False, read(path) if kind in (hold.CAPACITY, hold.FAIR) else None
    # An ill-formed file has its own finding.
    with suppress(ValueError):
        has_hold = isinstance(content, bytes) and hold.has_hold(content)
    has_guard = False
    if episode and episode.guard_pid:
        look = command("section", "guard", "grep", "-qF", "guard.pyz", f"/proc/{episode.guard_pid}/cmdline")
        has_guard = daemon.user.run(look)["guard"].status == 0
    fleet = read_as(KnownFleet, fleet_path, read(fleet_path)) or KnownFleet()
    return SafeMode(
        read_as(Settings, settings_path, read(settings_path)),
        fleet,
        episode,
        state.last,
        has_hold,
        has_guard,
        daemon.now,
    )


def read_nodes(daemon: Daemon, active_url: str) -> list[ClusterNode]:
    return replies.read_nodes(ask(daemon, f"{active_url}/ws/v1/cluster/nodes"))


def status(
    daemon: Daemon, mode: SafeMode, active_url: str | None, asked: Sequence[Need] | None = None
) -> dict[str, Any]:
    """Give safe mode's state in its public shape.

    It measures the threshold that was asked for, or else the one in force, or the stored one.
    """
    episode = mode.episode
    threshold = asked or (episode.threshold if episode else mode.armed.threshold if mode.armed else ())
    is_measured = bool(active_url and (threshold or mode.is_on))
    nodes = read_nodes(daemon, active_url or "") if is_measured else []
    running = _real_sizes(nodes, mode)
    sizes = mode.fleet.sizes | {
        node.host: None
        for node in nodes
        if node.host not in mode.fleet.nodes and node.state is not YarnState.DECOMMISSIONED
    }
    names = {host: mode.fleet.nodes.get(host, KnownNode(None, None)).name or host for host in sizes}
    parts = progress(threshold, running, sizes) if is_measured else []
    return {
        "on": mode.is_on,
        "armed": mode.armed is not None,
        "guard": mode.has_guard,
        "cause": episode and episode.cause,
        "by": episode and episode.by,
        "since": episode and timestamp(episode.since),
        "deadline": episode and timestamp(episode.deadline),
        "trouble": episode and episode.trouble,
        "progress": [asdict(part) | {"met": part.is_met} for part in parts] if active_url else None,
        "missing_nodes": sorted(names[host] for host in sizes if host not in running) if is_measured else None,
        "parked": _accepted(daemon, active_url) if active_url and mode.is_on else None,
        "loans": [
            {"node": each.node_id, "lent": each.lent} for each in mode.loans if not (nodes and each.is_void(nodes))
        ],
        "last_left": mode.last and {"time": timestamp(mode.last.time), "reason": mode.last.reason},
    }


def _real_sizes(nodes: Sequence[ClusterNode], mode: SafeMode) -> dict[str, dict[str, int]]:
    """Give the sizes of the running nodes, without what any guard has lent."""
    if not mode.episode:
        return loan.running_sizes(nodes, ())
    fleet = mode.fleet.sizes
    wanted = largest_request(mode.episode.threshold, fleet)
    known = [*mode.loans, *loan.peers_loans(nodes, wanted, fleet)]
    # Only the guard knows which nodes first showed while its ResourceManager was active, and so have no loan.
    suspected = {node.id for node in nodes} if mode.episode.has_peer else ()
    return loan.real_sizes(nodes, wanted, fleet, known, suspected)


def _accepted(daemon: Daemon, active_url: str) -> int | None:
    reply = ask(daemon, f"{active_url}/ws/v1/cluster/appstatistics", states="accepted")
    items = (item for item in entries(reply, "appStatInfo", "statItem") if text(item, "state") == "ACCEPTED")
    return number(next(items, None), "count")

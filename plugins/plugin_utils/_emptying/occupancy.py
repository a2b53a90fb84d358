"""What still needs a node: containers, and shuffle data of applications that go on elsewhere."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from ...module_utils._cluster.http import entries, text
from ...module_utils._gpu.model import integer
from ...module_utils._shell import STEP_SECONDS, command, excerpt
from .._hadoop import java, keys
from .._observe.channel import functions
from .._observe.node_state import NodeState
from .._observe.resourcemanager import ask
from .._observe.running_nodemanager import ENDED
from .._output.lines import counted, host_list
from .._transaction.nodemanager_restart import node_variables

# No container fits on a node with this much memory or less, in MB.
CLOSED_MB = 2
_CONTAINER = re.compile(r"container_(?:e\d+_)?(\d+_\d+)_\d+_\d+")
_LIVE = ("NEW", "INITING", "RUNNING")


@dataclass(frozen=True)
class Occupant:
    application: str
    user: str
    containers: int = 0
    # None if it could not be measured in time.
    shuffle_bytes: int | None = 0

    def __str__(self) -> str:
        parts = [counted(self.containers, "container")] if self.containers else []
        if self.shuffle_bytes != 0:
            parts.append(f"{_size(self.shuffle_bytes)} of shuffle data")
        return f"{' and '.join(parts)} of {self.application} ({self.user})"


@dataclass(frozen=True)
class Occupancy:
    is_running: bool
    # Also where a container cannot be named.
    has_containers: bool = False
    occupants: tuple[Occupant, ...] = ()
    # Whether its NodeManager lists any application that has not ended. YARN's own drain waits for those.
    has_applications: bool = False
    # Its NodeManager did not say what it has, so it is taken to have containers.
    is_unread: bool = False

    @property
    def is_needed(self) -> bool:
        return self.has_containers or bool(self.occupants)

    @property
    def waits_for(self) -> str | None:
        if self.occupants:
            return host_list([str(each) for each in self.occupants])
        if not self.has_containers:
            return None
        return "containers that have yet to start or end" if self.is_running else "containers with no NodeManager"


def read_occupancy(node: NodeState) -> Occupancy:
    running = node.worker.running
    if running is None:
        # A stopped NodeManager hands out no shuffle data.
        return Occupancy(False, node.is_busy, _occupants(Counter(map(application_of, node.worker.orphans)), {}, {}))
    if running.trouble and not (node.at_rm and node.at_rm.state.is_live):
        # One that is excluded, and on its way out. Nothing is done to any other until it has registered.
        return Occupancy(True)
    reply = ask(node.worker.daemon, f"{node_variables(node, node.config, {}, 0)['old_url']}/ws/v1/node/apps")
    users = {
        excerpt(text(each, "id") or "", 60): excerpt(text(each, "user") or "", 60)
        for each in entries(reply, "apps", "app")
        if text(each, "state") in _LIVE
    }
    containers = Counter(
        application_of(name) for name, state in (running.containers or {}).items() if state not in ENDED
    )
    has_shuffle = users and java.trimmed_strings(node.config.get(keys.NM_AUX_SERVICES))
    data = _shuffle_data(node, list(users)) if has_shuffle else {}
    is_unread = reply is None or running.containers is None
    return Occupancy(True, node.is_busy or is_unread, _occupants(containers, data, users), bool(users), is_unread)


def application_of(container: str) -> str:
    return f"application_{match[1]}" if (match := _CONTAINER.fullmatch(container)) else "an unknown application"


def _occupants(containers: Counter[str], data: dict[str, int | None], users: dict[str, str]) -> tuple[Occupant, ...]:
    names = sorted({*containers, *(name for name, size in data.items() if size != 0)})
    return tuple(
        Occupant(name, users.get(name) or "unknown user", containers[name], data.get(name, 0)) for name in names
    )


def _shuffle_data(node: NodeState, applications: list[str]) -> dict[str, int | None]:
    directories = [each.removeprefix("file://") for each in java.trimmed_strings(node.config.get(keys.NM_LOCAL_DIRS))]
    measure = command("bounded", STEP_SECONDS, "section", "kept", "kept_data", *directories)
    section = node.worker.daemon.user.run(functions("shuffle") + measure).get("kept")
    sizes = Counter[str]()
    for name, _, size in (line.partition(" ") for line in (section.text if section else "").splitlines()):
        sizes[name] += integer(size) or 0
    is_whole = section is not None and section.status is not None
    return {name: sizes[name] if is_whole or sizes[name] else None for name in applications}


def _size(count: int | None) -> str:
    if count is None:
        return "an unknown amount"
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{-(-count // 2**20)} MiB"

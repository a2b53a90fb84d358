"""Watches drains from a ResourceManager's host."""

from __future__ import annotations

import time
from collections.abc import Callable

from ...module_utils._cluster.node_state import YarnState
from .._ansible.options import Options
from .._observe.channel import Channel
from .._observe.daemon import RESOURCEMANAGER, find_daemon
from .._observe.resourcemanager import await_cluster
from .._output.lines import counted


def await_drains(
    host: Channel, options: Options, hosts: list[str], until: float, tell: Callable[[str], None]
) -> dict[str, int]:
    """Wait for these hosts' drains until that time. Give the containers on each that is still draining then."""
    daemon, told = find_daemon(host, RESOURCEMANAGER, options), dict[str, int]()
    while True:
        nodes = [node for node in await_cluster(host, options, daemon).nodes if node.host in hosts]
        draining = {node.host: node.containers or 0 for node in nodes if node.state is YarnState.DECOMMISSIONING}
        if not draining or time.time() >= until:
            return draining
        if draining != told:
            told = draining
            tell("waiting for " + ", ".join(f"{counted(n, 'container')} on {name}" for name, n in draining.items()))
        time.sleep(2)

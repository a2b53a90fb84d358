"""Finds processes that live on in the cgroup of a container that the NodeManager has given up."""

from __future__ import annotations

from ...module_utils._shell import separately
from .channel import functions
from .docker import containers_step
from .executor import open_gpus_steps
from .nodemanager import Worker
from .running_nodemanager import ENDED, RunningNodeManager, read_running, requests

# The NodeManager has ended a container's processes by then, if it can.
_PAUSE_SECONDS = 2


def outlived_containers(worker: Worker) -> dict[str, frozenset[int]]:
    """Give the minors that each can open. A second look rules out containers that were just starting or ending."""
    daemon, config = worker.daemon, worker.files.config if worker.files else None
    if not (config and (suspects := _unknown_to(worker.running))):
        return {}
    steps = f"{separately(requests(daemon, config))}sleep {_PAUSE_SECONDS}\n"
    steps += separately(open_gpus_steps(daemon, config))
    steps += containers_step() if worker.docker else ""
    sections = daemon.user.run(functions("nodemanager") + steps)
    again = _unknown_to(read_running(daemon, sections, lists_instances=worker.mig.lists_instances))
    return {name: minors for name, minors in again.items() if name in suspects}


def _unknown_to(running: RunningNodeManager | None) -> dict[str, frozenset[int]]:
    if running is None or running.containers is None:
        return {}
    live = {name for name, state in running.containers.items() if state not in ENDED}
    return {name: minors for name, minors in running.openable.items() if name not in live}

"""Running safe mode's playbook on a lab cluster, and reading what its guards do."""

import json
import os
import signal

from .operating import play, state
from .yarn import Node, wait_for

CPU_NODE = Node(gpus=0, name="cpu-01")
CPU_SIZE = (8192, 16, 0)
LIMIT = "yarn.scheduler.capacity.root.max-parallel-apps"


def safe_mode(cluster, verb, *arguments, threshold=None, timeout=None, **variables):
    given = {"safe_mode_threshold": threshold, "safe_mode_timeout": timeout}
    return play(cluster, "safe_mode", *arguments, safe_mode=verb, **{k: v for k, v in given.items() if v}, **variables)


def log(rm):
    path = rm.state_dir / "safe-mode.log"
    return path.read_text() if path.exists() else ""


def log_of_last_stay(rm):
    return log(rm).rpartition("entered safe mode")[2]


def is_out(rm):
    return json.loads((rm.state_dir / "safe-mode-state.json").read_text())["episode"] is None


def until(condition, what, cluster, timeout=90):
    try:
        wait_for(condition, what, timeout)
    except TimeoutError as error:
        raise TimeoutError("\n".join([str(error), *map(log, cluster.resourcemanagers)])) from None


def guard_pid(rm):
    return int((rm.state_dir / "safe-mode.lock").read_text())


def kill_guard(rm):
    os.kill(guard_pid(rm), signal.SIGKILL)


def hadoop_files(*hosts):
    return {path: text for path, text in state(*hosts)[1].items() if path.suffix == ".xml"}


def limit_in_force(cluster):
    return cluster.get("scheduler")["scheduler"]["schedulerInfo"]["maxParallelApps"]

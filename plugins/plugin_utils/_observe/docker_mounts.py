"""Finds the paths that container-executor.cfg lets Docker containers mount, and that do not exist."""

from __future__ import annotations

from ...module_utils._shell import STEP_SECONDS, command, text_of
from .._hadoop import docker
from .._hadoop.executor_cfg import ExecutorCfg
from .channel import functions
from .nodemanager import Worker


def missing_mounts(worker: Worker) -> tuple[tuple[str, str], ...]:
    """Give each with its key. This costs a round trip on a node whose executor runs Docker."""
    cfg = worker.executor_file.cfg if worker.executor_file else None
    if not (worker.docker and isinstance(cfg, ExecutorCfg) and docker.is_enabled(cfg)):
        return ()
    # The other entries name volumes, or are patterns.
    allowed = [
        (key, path)
        for key in (docker.READ_ONLY_MOUNTS, docker.WRITABLE_MOUNTS)
        for path in cfg.items(docker.SECTION, key)
        if path.startswith("/")
    ]
    if not allowed:
        return ()
    paths = dict.fromkeys(path for _, path in allowed)
    step = command("bounded", STEP_SECONDS, "section", "missing", "missing_paths", *paths)
    missing = text_of(worker.daemon.user.run(functions("docker") + step), "missing").split("\n")
    return tuple((key, path) for key, path in allowed if path in missing)

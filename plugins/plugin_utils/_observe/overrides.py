"""A node's configured size, and the operator's overrides of it at the ResourceManager."""

from __future__ import annotations

from collections.abc import Mapping

from .._hadoop import java, keys, resource_types
from .._hadoop.configuration import Configuration
from .._records.node import Marks
from .nodemanager import Worker

_MANDATORY = {"memory-mb": (keys.NM_MEMORY, 8192), "vcores": (keys.NM_VCORES, 8)}


def resource_overrides(
    worker: Worker, before: Configuration, after: Configuration, total: Mapping[str, int]
) -> tuple[dict[str, int], bool]:
    """Give the amounts other than GPUs to put back after a restart, and whether one is surely an override.

    Nothing in YARN marks an override: it is whatever the total there has that the NodeManager's settings do not.
    """
    wanted, known = {}, False
    detects = before.boolean(keys.NM_DETECTS_HARDWARE, False)
    for name, (setting, default) in _MANDATORY.items():
        configured = java.parse_setting_integer(before.get(setting) or "-1")
        configured = (None if detects else default) if configured == -1 else configured
        if name in total and configured not in (None, total[name]):
            wanted[name], known = total[name], True
        elif name in total and configured is None and before.get(setting) == after.get(setting):
            wanted[name] = total[name]

    static = static_amounts(worker, list(total))
    for name in total.keys() - {*_MANDATORY, keys.GPU}:
        if total[name] != static.get(name, 0):
            wanted[name], known = total[name], True
    return wanted, known


def configured_size(worker: Worker, config: Configuration) -> dict[str, int]:
    """Give the resources that a node's files would register.

    Where it would detect its hardware, Hadoop's defaults stand in.
    """
    size = dict(static_amounts(worker, resource_types.declared_types(config)))
    for name, (setting, default) in _MANDATORY.items():
        amount = java.parse_setting_integer(config.get(setting) or "-1")
        size[name] = default if amount in (None, -1) else amount or 0
    return size | ({keys.GPU: gpus} if (gpus := worker.startup.gpus_offered) else {})


def static_amounts(worker: Worker, names: list[str]) -> Mapping[str, int]:
    files = worker.files
    return resource_types.static_amounts(files.extended, names)[0] if files and files.extended else {}


def operators_gpus(marks: Marks, registered: int | None, in_force: int) -> int | None:
    """Give the operator's lower GPU count.

    The recorded one stands while the ResourceManager shows what we left there.
    """
    recorded = marks.operators_gpus
    ours = 0 if marks.waiting else in_force if recorded is None else min(recorded, in_force)
    if registered in (None, ours):
        return recorded
    return registered if registered is not None and registered < in_force else None

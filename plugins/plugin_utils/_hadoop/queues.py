"""The Capacity Scheduler's queues, as far as they decide whether the ResourceManager starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ...module_utils._cluster.replies import UNLIMITED
from . import java, keys, resource_types
from .configuration import Configuration
from .problem import Problem, quoted

_DEPTH_LIMIT = 32
_PRECISION = 0.05
_FLOAT = re.compile(r"[+-]?(\d+(?:\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?(?=[fFdD]?$)", re.ASCII)
_AMOUNT = re.compile(r"([^=]+)=(\d{1,18})\s?([mMgG]?)", re.ASCII)
_SHORT_NAMES = {"memory": "memory-mb", "gpu": keys.GPU, "fpga": keys.FPGA}
_PERCENT, _WEIGHT, _ABSOLUTE = "percentages", "weights", "absolute resources"


def setting(queue: str, name: str) -> str:
    return f"{keys.CAPACITY}.{queue}.{name}"


def children(config: Configuration, queue: str) -> list[str]:
    names = (config.get(setting(queue, "queues")) or "").split(",")
    return list(dict.fromkeys(f"{queue}.{java.trim(name)}" for name in names if name))


def walk(config: Configuration) -> Iterator[str]:
    """List each queue's path once. Names with dots in them can lead to one path in very many ways."""
    waiting, seen = ["root"], set()
    while waiting:
        if (queue := waiting.pop()) not in seen:
            seen.add(queue)
            yield queue
            waiting += reversed(children(config, queue)) if queue.count(".") < _DEPTH_LIMIT else ()


def maximum_allocation(config: Configuration, queue: str) -> dict[str, int] | None:
    """Read a queue's maximum allocation. It is empty if it is unset, and None if Hadoop cannot read it."""
    value = config.get(setting(queue, "maximum-allocation"))
    if not value:
        old = {"memory-mb": "maximum-allocation-mb", "vcores": "maximum-allocation-vcores"}
        texts = {name: text for name, key in old.items() if (text := config.get(setting(queue, key))) is not None}
        amounts = {
            name: number for name, text in texts.items() if (number := java.parse_setting_integer(text)) is not None
        }
        return amounts if len(amounts) == len(texts) else None
    matches = [_AMOUNT.fullmatch(java.trim(pair)) for pair in java.split(java.trim(value), ",")]
    amounts = {}
    for name, digits, unit in (match.groups() for match in matches if match):
        scale = {"g": 1024, "m": 1, "": 1 if name == "memory-mb" else 2**-20}[unit.lower()]
        amounts[_SHORT_NAMES.get(name, name)] = int(int(digits) * (scale if name.startswith("memory") else 1))
    return amounts if all(matches) else None


def queue_problems(config: Configuration, limits: Mapping[str, int], *, has_weights: bool) -> Iterator[Problem]:
    """Find the faults in the queues' settings.

    `limits` is the cluster's maximum allocation, with every resource type.
    """
    if not children(config, "root") and not config.boolean(setting("root", "auto-queue-creation-v2.enabled"), False):
        yield _invalid(
            config, setting("root", "queues"), "the root queue has no children", "Name them, such as default."
        )
    flexible = has_weights and not config.boolean(f"{keys.CAPACITY}.legacy-queue-mode.enabled", True)
    for queue in walk(config):
        yield from _limit_problems(config, queue, limits)
        if not flexible:
            yield from _maximum_capacity_problems(config, queue)
            yield from _capacity_problems(config, queue, has_weights) if children(config, queue) else ()


def _invalid(config: Configuration, name: str, message: str, fix: str) -> Problem:
    return Problem("queues-invalid", message, fix, config.place(name))


def _limit_problems(config: Configuration, queue: str, limits: Mapping[str, int]) -> Iterator[Problem]:
    name, amounts = setting(queue, "maximum-allocation"), maximum_allocation(config, queue)
    about = f"the maximum allocation of queue {quoted(queue)}"
    if amounts is None:
        yield _invalid(config, name, f"{about} cannot be read", f"Write it like memory-mb=8192,vcores=4,{keys.GPU}=2.")
    for resource, amount in (amounts or {}).items():
        if resource not in limits:
            yield _invalid(
                config, name, f"{about} names the undeclared type {quoted(resource)}", "Declare or remove it."
            )
        elif amount > limits[resource]:
            message = f"{about} has {resource}={amount}, above the cluster's {limits[resource]}"
            yield _invalid(config, name, message, "Lower it, or raise the cluster's maximum allocation.")


def vector(config: Configuration, name: str) -> dict[str, int]:
    """Give the amounts without a unit in a capacity such as [memory=4096,vcores=4,yarn.io/gpu=2]."""
    value = config.get(name) or ""
    pairs = (pair.partition("=") for pair in value.strip("[] \n").split(",")) if value.startswith("[") else ()
    return {key.strip(): number for key, _, text in pairs if (number := java.parse_integer(text, 64)) is not None}


def _maximum_capacity_problems(config: Configuration, queue: str) -> Iterator[Problem]:
    name = setting(queue, "maximum-capacity")
    value, about = config.get(name), f"the maximum capacity of queue {quoted(queue)}"
    least, most = vector(config, setting(queue, "capacity")), vector(config, name)
    known = ("memory", "vcores", *resource_types.declared_types(config)) if most else ()
    if over := [resource for resource in known if least.get(resource, 0) > most.get(resource, UNLIMITED)]:
        yield _invalid(config, name, f"{about} has less {over[0]} than its capacity", "Raise it.")
    elif value and not value.startswith("["):
        number = _FLOAT.match(java.trim(value))
        if number is None or not (0 <= float(number[0]) <= 100 or float(number[0]) == -1):
            yield _invalid(config, name, f"{about} is {quoted(value)}", "Give a number from 0 to 100, or -1.")


def _share(config: Configuration, queue: str, has_weights: bool) -> tuple[str, float] | None:
    value = "100" if queue == "root" else config.get(setting(queue, "capacity")) or "0"
    if value.startswith("["):
        return _ABSOLUTE, 0
    kind = _WEIGHT if has_weights and value.endswith("w") else _PERCENT
    number = _FLOAT.match(java.trim(value[:-1] if kind == _WEIGHT else value))
    valid = number and 0 <= float(number[0]) <= (10000 if kind == _WEIGHT else 100)
    return (kind, float(number[0])) if number and valid else None


def _capacity_problems(config: Configuration, parent: str, has_weights: bool) -> Iterator[Problem]:
    found = {queue: _share(config, queue, has_weights) for queue in children(config, parent)}
    for queue in (queue for queue, share in found.items() if share is None):
        name = setting(queue, "capacity")
        message = f"the capacity of queue {quoted(queue)} is {quoted(config.get(name) or '')}"
        yield _invalid(config, name, message, "Give a number from 0 to 100, with no % sign.")
    own = _share(config, parent, has_weights)
    shares = [share for share in found.values() if share]
    if own is None or len(shares) < len(found):
        return

    name, about = setting(parent, "queues"), f"the children of queue {quoted(parent)}"
    kinds = {kind for kind, amount in shares if kind != _PERCENT or amount}
    if parent != "root" and _ABSOLUTE in (own[0], *kinds):
        kinds.add(own[0])
    # Hadoop overlooks percentages that come before an absolute capacity under the root.
    overlooked = parent == "root" and kinds == {_PERCENT, _ABSOLUTE} and (shares[-1][0] == _ABSOLUTE or not has_weights)
    if len(kinds) > 1 and not overlooked:
        yield _invalid(config, name, f"{about} mix {' and '.join(sorted(kinds))}", "Use one kind of capacity.")
    elif kinds <= {_PERCENT}:
        total = sum(amount for _, amount in shares)
        lenient = has_weights and config.boolean(setting(parent, "allow-zero-capacity-sum"), False)
        allowed = (0, 100) if lenient or own[0] == _WEIGHT else (100 if own[1] else 0,)
        if all(abs(total - wanted) > _PRECISION for wanted in allowed):
            yield _invalid(config, name, f"the capacities of {about} add up to {total:g}", f"Make that {allowed[-1]}.")

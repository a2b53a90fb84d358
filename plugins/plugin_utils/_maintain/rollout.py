"""What the operator has asked of a rollout."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ...module_utils._options import BUDGET, BUDGET_GUARD, GATE, REQUEST, OptionError, Spec
from ...module_utils._shell import excerpt
from .._ansible.misspelt import misspellings
from .._ansible.options import Options
from .._ansible.play import Play, matching_hosts
from .._ledger.budget import Share
from .._out_of_service.targets import TARGET_SPEC, targets_in_play
from .._reboot.reboot import REBOOT_SPEC
from .windows import Windows

ROLLOUT_SPEC: Spec = {
    **TARGET_SPEC,
    **BUDGET,
    **REQUEST,
    "allow_reboot": REBOOT_SPEC["allow_reboot"],
    "reboot_timeout": {"type": "int", "default": 1200},
    "rollout": {"type": "str"},
    "maintain_tasks": {"type": "path"},
    "maintain_wait": {"type": "int"},
    "maintain_windows": {"type": "raw"},
    "maintain_timezone": {"type": "str", "default": "UTC"},
    "maintain_deadline": {"type": "int"},
    "maintain_on_deadline": {"type": "str", "choices": ["skip", "kill"], "default": "skip"},
    "maintain_skip": {"type": "list", "elements": "str", "default": []},
    "maintain_retry": {"type": "list", "elements": "str", "default": []},
}
_LIMITS = {f"gpufleet_{name}" for name in ("target", "maintain_windows", "maintain_timezone", "maintain_skip")}


@dataclass(frozen=True)
class Rollout:
    name: str
    # By inventory name.
    targets: tuple[str, ...]
    budget: Share
    windows: Windows
    tasks: str | None = None
    reason: str | None = None
    # Seconds for which a node may be emptied. Then it is skipped, or with `kills` its work is ended.
    deadline: int | None = None
    kills: bool = False
    reboot_seconds: int = 1200
    skip: frozenset[str] = frozenset()
    retry: frozenset[str] = frozenset()
    forced_past: tuple[str, ...] = ()


def rollout_of(play: Play, options: Options) -> Rollout:
    name, tasks = options["rollout"] or "", options["maintain_tasks"] and Path(options["maintain_tasks"]).absolute()
    if not re.fullmatch(r"\w[\w.+:@/-]{0,63}", name, re.ASCII):
        raise OptionError(
            "gpufleet_rollout must name the rollout, such as driver-570.172, in up to 64 letters, digits and . - _. "
            "A node is done once for each name"
        )
    if options["force"] or {BUDGET_GUARD, GATE} & set(options["force_past"]):
        raise OptionError(
            "maintain is never forced past the budget or the gate. Raise gpufleet_max_unavailable, or name a failed "
            "node in gpufleet_maintain_skip and restore it; gpufleet_force_past lifts the other guards"
        )
    if tasks:
        _check_tasks(tasks)
    elif not options["allow_reboot"]:
        raise OptionError("there is nothing to do: give gpufleet_maintain_tasks, or gpufleet_allow_reboot")
    if options["maintain_on_deadline"] == "kill" and options["maintain_deadline"] is None:
        raise OptionError("gpufleet_maintain_on_deadline=kill needs gpufleet_maintain_deadline, in seconds")

    ours = {*play.batch, *play.failed_earlier}
    matches = targets_in_play(play, options, "none of this play's hosts") if options["target"] else play.workers
    targets = tuple(host for host in matches if host in ours)
    if not (targets or options["sliced"]):
        raise OptionError("none of this play's hosts is a worker")
    skip, retry = (_named(options, variable, targets) for variable in ("maintain_skip", "maintain_retry"))
    if both := sorted(skip & retry):
        raise OptionError(f"{both[0]} is in both gpufleet_maintain_skip and gpufleet_maintain_retry")
    return Rollout(
        name=name,
        targets=targets,
        budget=Share.parse("max_unavailable", options["max_unavailable"]),
        windows=Windows.parse(options["maintain_windows"], options["maintain_timezone"]),
        tasks=str(tasks) if tasks else None,
        reason=options["reason"],
        deadline=options["maintain_deadline"],
        kills=options["maintain_on_deadline"] == "kill",
        reboot_seconds=options["reboot_timeout"],
        skip=skip,
        retry=retry,
        forced_past=tuple(options["force_past"]),
    )


def check_spelling(given_names: Iterable[str]) -> None:
    """Refuse a misspelt limit, without which the rollout would go further than was meant."""
    for given, ours in misspellings(given_names):
        if ours in _LIMITS:
            raise OptionError(f"{given} is no variable of ours, so the rollout would ignore it. Did you mean {ours}?")


def _check_tasks(path: Path) -> None:
    """Refuse a file that Ansible could not include, before any node is emptied for it."""
    if not path.is_file():
        raise OptionError(f"gpufleet_maintain_tasks: there is no file {path} on the controller")
    # Ansible's own include has the secrets to open a vault.
    if path.read_bytes().startswith(b"$ANSIBLE_VAULT"):
        return
    try:
        tasks = DataLoader().load_from_file(str(path))
    except AnsibleError as error:
        raise OptionError(f"gpufleet_maintain_tasks: {path} is no YAML: {excerpt(str(error), 300)}") from None
    if not (
        isinstance(tasks, list) and tasks and all(isinstance(task, dict) and "hosts" not in task for task in tasks)
    ):
        raise OptionError(f"gpufleet_maintain_tasks: {path} must hold a list of tasks, and no play")


def _named(options: Options, variable: str, targets: tuple[str, ...]) -> frozenset[str]:
    patterns = options["maintain_skip"] if variable == "maintain_skip" else options["maintain_retry"]
    found = {pattern: set(matching_hosts(pattern)) & set(targets) for pattern in patterns}
    if (unknown := [pattern for pattern, hosts in found.items() if not hosts]) and not options["sliced"]:
        raise OptionError(f"gpufleet_{variable}: no target of this run matches {excerpt(', '.join(unknown))}")
    return frozenset(host for hosts in found.values() for host in hosts)

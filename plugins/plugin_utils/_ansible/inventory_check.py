"""Refuses an inventory or a --limit with which a run would pass on the wrong hosts, or on none."""

from __future__ import annotations

from ...module_utils._options import SLICED, OptionError, Spec
from ...module_utils._shell import excerpt
from .options import Options
from .other_host import limit_patterns
from .play import Play
from .slices import looks_like_awx_slice

CHECK_SPEC: Spec = {**SLICED, "needs_worker_in_limit": {"type": "bool", "default": False}}
_BYTE_ORDER_MARK = "\ufeff"


def check_inventory(play: Play, options: Options) -> None:
    """The play must have every host that --limit allows."""
    workers_group = play.variable("gpufleet_nodemanagers") or "nodemanagers"
    if not (play.workers or options["sliced"]):
        raise OptionError(
            f"The inventory has no host in {workers_group}. "
            "Put the workers in that group, or name yours with -e gpufleet_nodemanagers=GROUP."
        )
    if (group := play.variable("gpufleet_resourcemanagers")) and group not in play.variables["groups"]:
        raise OptionError(f"The inventory has no group {group}, which gpufleet_resourcemanagers names.")

    check_limit_file(play)
    is_part_of_job = options["sliced"] or looks_like_awx_slice(play.variables)
    if options["needs_worker_in_limit"] and not is_part_of_job and set(play.workers).isdisjoint(play.hosts):
        raise OptionError(
            f"--limit {_limit(play)} leaves no worker in the run. Use the inventory's names: "
            f"{excerpt(', '.join(play.workers), 300)}"
        )


def check_limit_file(play: Play) -> None:
    """Refuse a `--limit @FILE` that Ansible reads otherwise than its writer meant."""
    limit, patterns = _limit(play), limit_patterns()
    if patterns and not any(patterns):
        raise OptionError(f"--limit {limit}: the file is empty, which Ansible takes for all hosts. List some in it.")
    if any(pattern.startswith(_BYTE_ORDER_MARK) for pattern in patterns):
        raise OptionError(
            f"--limit {limit}: the file begins with a byte order mark, which Ansible takes for a part of the first "
            "name. Save it as UTF-8 without one."
        )


def _limit(play: Play) -> str:
    return excerpt(str(play.variables.get("ansible_limit")))

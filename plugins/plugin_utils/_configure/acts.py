"""Puts what `configure` changes on a host into words."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from .._hadoop.configuration import differing
from .._output.acts import Act
from .._output.lines import counted
from .._transaction.host_plan import HostPlan

_MOST_SETTINGS = 3
_UNITS = (".service", ".conf")


def acts_of(plan: HostPlan, state_dir: str) -> list[list[str]]:
    """Say which settings and files a plan changes, and whether it restarts the daemon. No value is named."""
    return [list(act) for act in (*_file_acts(plan, state_dir), *_daemon_acts(plan))]


def _file_acts(plan: HostPlan, state_dir: str) -> Iterator[Act]:
    ours = [each for each in plan.changes if each.path.startswith(f"{state_dir}/") or each.path.endswith(_UNITS)]
    hadoops = " and ".join(posixpath.basename(each.path) for each in plan.changes if each not in ours)
    if hadoops:
        names = differing(*plan.configs[:2]) if plan.configs else []
        settings = counted(len(names), "setting") if names[_MOST_SETTINGS:] else " and ".join(names)
        yield "change", f"{settings} in {hadoops}" if names else hadoops
    if programs := [
        each for each in ours if "/bin/" in each.path.removeprefix(state_dir) or each.path.endswith(_UNITS)
    ]:
        what = "our scripts" + " and systemd files" * any(each.path.endswith(_UNITS) for each in programs)
        yield "remove" if all(each.after is None for each in programs) else "install", what
    elif ours and not hadoops:
        yield "update", "our record of the node"


def _daemon_acts(plan: HostPlan) -> Iterator[Act]:
    if plan.restart:
        yield "restart" if plan.daemon.process else "start", f"the {plan.daemon.role.title}"

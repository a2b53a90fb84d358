"""Which container holds which GPUs, as the look inside a transaction will see it."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._gpu.model import integer
from ...module_utils._shell import command
from .channel import functions
from .daemon import Daemon

Holdings = dict[str, frozenset[int]]


def words(minors: Iterable[int]) -> str:
    return " ".join(map(str, sorted(minors)))


def read_holdings(daemon: Daemon, hierarchy: str, saved: str, listed: Iterable[int]) -> Holdings | None:
    """None where the cgroups cannot be entered."""
    look = command("bounded", 20, "section", "holdings", "holdings", hierarchy, saved, words(listed))
    section = daemon.user.run(functions("nodemanager") + functions("holders") + look).get("holdings")
    if section is None or section.status != 0:
        return None
    return parse_holdings(section.text)


def parse_holdings(text: str) -> Holdings:
    rows = (line.split() for line in text.splitlines() if line.strip())
    return {name: frozenset(minor for word in held if (minor := integer(word)) is not None) for name, *held in rows}

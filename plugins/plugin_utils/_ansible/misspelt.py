"""Finds variables after -e that look like ours, and that no task reads."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator

from .._output.lines import WARNING, Line
from .options import Options
from .variables import TASK_ONLY

_PREFIX = "gpufleet_"
_KNOWN = sorted(
    {*Options.__annotations__, "nodemanagers", "resourcemanager_hosts"} - (TASK_ONLY - {"resourcemanagers"})
)


def misspellings(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Give each name that is near one of ours, with ours. Users may have variables of their own with our prefix."""
    for name in (each.removeprefix(_PREFIX) for each in names if each.startswith(_PREFIX)):
        if name not in _KNOWN and (near := difflib.get_close_matches(name, _KNOWN, n=1, cutoff=0.8)):
            yield _PREFIX + name, _PREFIX + near[0]


def misspelt_lines(names: Iterable[str]) -> Iterator[Line]:
    for given, ours in misspellings(names):
        yield f"{given} is no variable of ours, and has no effect. Did you mean {ours}?", WARNING

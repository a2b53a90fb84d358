"""Deadlines for a probe's steps, each of which is one line of shell.

A deadline costs five processes on the host, so the steps of a sweep share one. A step that hangs takes the later ones
with it. They then get another round trip, with a deadline each.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...module_utils._shell import STEP_SECONDS, Sections, command, text_of

# A step that began later than this has not had its time, and is given a deadline of its own.
_LATEST_START_SECONDS = 2


def together(steps: Sequence[str]) -> str:
    """Give the shell that runs the steps under one deadline. `unfinished` tells which are still to be run."""
    definitions = "".join(f"step_{number}() {{\n{step}}}\n" for number, step in enumerate(steps))
    names = (f"step_{number}" for number in range(len(steps)))
    return definitions + command("bounded", STEP_SECONDS, "in_turn", *names) if steps else ""


def unfinished(steps: Sequence[str], sections: Sections) -> Sequence[str]:
    """Give the steps that lost their turn to a slow one. One that has hung for its whole time is not among them."""
    if "turns over" in sections:
        return ()
    times = (text_of(sections, f"turn step_{number}") for number in range(len(steps)))
    starts = [float(time) for time in times if re.fullmatch(r"\d{1,12}\.\d\d", time)]
    if not starts:
        return steps
    has_had_its_time = starts[-1] - starts[0] <= _LATEST_START_SECONDS
    return steps[len(starts) if has_had_its_time else len(starts) - 1 :]

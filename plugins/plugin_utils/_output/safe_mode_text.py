"""Safe mode's state in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._safe_mode.threshold import NODES
from .lines import counted

_OUTLOOK = {
    True: "not yet",
    None: "not yet, and the size of some node is unknown",
    False: "can never be reached by the known nodes",
}


def described(status: Mapping[str, Any]) -> Iterator[str]:
    state = f"Safe mode is {'ON' if status['on'] else 'OFF'}{', and armed' if status['armed'] else ''}"
    if status["on"] and status["since"]:
        state += f": since {status['since']}, by {status['by']}, until {status['deadline']} at the latest"
    elif status["last_left"]:
        state += f"; it ended at {status['last_left']['time']}, because {status['last_left']['reason']}"
    yield state
    if status["trouble"]:
        yield f"the guard's last trouble: {status['trouble']}"
    if status["parked"] is not None:
        yield f"parked jobs: {status['parked']}"
    for part in status["progress"] or ():
        yield _progress(part)
    if missing := status["missing_nodes"]:
        verb = "are" if missing[1:] else "is"
        yield f"{', '.join(missing)} {verb} not registered with the ResourceManager as running"
    for loan in status["loans"]:
        yield f"lent to {loan['node']}: {', '.join(f'{name}={amount}' for name, amount in loan['lent'].items())}"


def _progress(part: Mapping[str, Any]) -> str:
    what, present = part["what"], part["present"]
    if part["needed"] == 0:
        registered = f"{counted(present, 'node')} {'has' if present == 1 else 'have'} registered"
        have = registered if what == NODES else f"the running nodes have {present} {what}"
        return f"{have}; no threshold is set for {what}"
    return f"{what}: {present} of {part['needed']}, {'met' if part['met'] else _OUTLOOK[part['reachable']]}"

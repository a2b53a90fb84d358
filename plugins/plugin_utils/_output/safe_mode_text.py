"""Safe mode's state in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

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
        outlook = "met" if part["met"] else _OUTLOOK[part["reachable"]]
        yield f"{part['what']}: {part['present']} of {part['needed']}, {outlook}"
    if status["missing_nodes"]:
        yield f"not running: {', '.join(status['missing_nodes'])}"
    for loan in status["loans"]:
        yield f"lent to {loan['node']}: {', '.join(f'{name}={amount}' for name, amount in loan['lent'].items())}"

"""One stay in safe mode on one ResourceManager's host, as it is kept in safe-mode-state.json."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from .loan import TemporaryResize
from .threshold import Need

STATE, SETTINGS, FLEET, LOG = "safe-mode-state.json", "safe-mode.json", "fleet.json", "safe-mode.log"
PEERS_LOANS = "safe-mode-peers-loans.json"
ENTER, RESTART, START = "enter", "restart", "start"


@dataclass
class Episode:
    # An operator's `enter`, a `restart` of ours, or any `start` under the hook.
    cause: str
    threshold: list[Need]
    timeout: int
    by: str = ""
    since: int = 0
    deadline: int = 0
    # The active ResourceManager's start time from before the hold. With another, the hold binds every application.
    old_start: int | None = None
    has_seen_new_start: bool = False
    # Whether another ResourceManager has been active, or could have been, so that a loan may be its guard's.
    was_standby: bool = False
    # From when the running ResourceManager has had the hold, in milliseconds.
    held_from: int | None = None
    # In a mutable store the hold replaces this limit of the operator's.
    old_limit: str | None = None
    loans: list[TemporaryResize] = field(default_factory=list)
    # Why it is ending, and whether the hold has gone.
    leaving: str | None = None
    is_released: bool = False
    trouble: str | None = None
    guard_pid: int | None = None

    @property
    def has_peer(self) -> bool:
        """Whether another ResourceManager's guard may have lent. After an armed start no other has a hold."""
        return self.was_standby and self.cause != START

    @classmethod
    def of(cls, data: dict[str, Any]) -> Episode:
        """Read an episode from its stored fields. Raise TypeError or KeyError for another shape."""
        parts = {
            "threshold": [Need(**each) for each in data["threshold"]],
            "loans": [TemporaryResize(**each) for each in data.get("loans", ())],
        }
        return cls(**{**data, **parts})


def state_text(episode: Episode | None, last: dict[str, Any] | None) -> str:
    return record_text({"episode": episode and asdict(episode), "last": last})


def record_text(fields: dict[str, Any]) -> str:
    """Encode a record of safe mode.

    The guard and the controller must give the same bytes, or each would see a change.
    """
    return json.dumps({"format": 1, **fields}, indent=1, sort_keys=True) + "\n"

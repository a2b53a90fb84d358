"""What a prediction finds: faults in a daemon's set-up, and things that cannot be told."""

from __future__ import annotations

from dataclasses import dataclass

from ...module_utils._shell import excerpt
from .files import ConfigError, ConfigUnknown, Place


@dataclass(frozen=True)
class Problem:
    # The name of the rule that reports it.
    rule: str
    message: str
    fix: str
    place: Place | None = None
    fatal: bool = True
    # A doubt that only a look at the host could settle.
    needs_host: bool = False
    # The daemon starts, and its containers then fail or are not isolated.
    stops_jobs: bool = False


# With these two, the start can be neither promised nor ruled out.
UNKNOWN_START = "start-unknown"
NOT_FOUND = "config-not-found"


def doubt(message: str, fix: str, place: Place | None = None) -> Problem:
    return Problem(UNKNOWN_START, message, fix, place, fatal=False)


def unseen(message: str, fix: str, place: Place | None = None) -> Problem:
    return Problem(UNKNOWN_START, message, fix, place, fatal=False, needs_host=True)


def problem_of(error: ConfigError) -> Problem:
    if isinstance(error, ConfigUnknown):
        return doubt(str(error), error.fix, error.place)
    return Problem("config-unreadable", str(error), error.fix, error.place)


def quoted(value: str) -> str:
    """Quote a value for a message, with its padding and line ends visible."""
    shown = repr(value[:200])
    return shown if len(value) <= 200 else excerpt(shown) + "..."

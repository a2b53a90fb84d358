"""Where configuration files come from, and the ways in which reading them fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum


class Absence(Enum):
    MISSING = "does not exist"
    DENIED = "cannot be read by the daemon's user"
    DIRECTORY = "is a directory"
    # With these, Hadoop might well read the file; we cannot tell.
    DENIED_TO_US = "cannot be read by the user that Ansible connects as: permission denied"
    TOO_LARGE = "is over the limit of 8 MiB"
    SPECIAL = "is not a regular file"
    TIMED_OUT = "could not be read in time"
    RELATIVE = "has a relative path, so it depends on where the daemon is started"
    ELSEWHERE = "is not in the directory that is being checked"


ReadFile = Callable[[str], bytes | Absence]


@dataclass(frozen=True)
class Place:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file


class ConfigError(Exception):
    """Hadoop would fail here."""

    def __init__(self, message: str, fix: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {message}" if place else message)
        self.fix = fix
        self.place = place

    @property
    def with_fix(self) -> str:
        return f"{self}. {self.fix.replace('`', '')}"


class ConfigUnknown(ConfigError):
    """We cannot tell what Hadoop would do here."""


def unreadable(path: str, absence: Absence) -> ConfigError:
    message, place = f"the file {absence.value}", Place(path)
    if absence in (Absence.MISSING, Absence.DENIED, Absence.DIRECTORY):
        return ConfigError(message, "Put a file there that the daemon's user can read.", place)
    fix = "Run with become." if absence is Absence.DENIED_TO_US else "Check that file on the host."
    return ConfigUnknown(message, fix, place)

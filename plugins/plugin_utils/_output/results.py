"""What a task returns, and the errors that end a run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._cluster.view import ClusterUnavailable
from ...module_utils._options import OptionError
from ...module_utils._shell import ProbeError, excerpt
from .._hadoop.files import ConfigError

Result = dict[str, Any]


class Refusal(Exception):
    """Nothing may be changed. The message names the remedy, and `at_fault` has the reason of each host to blame."""

    def __init__(self, message: str, at_fault: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.at_fault = dict(at_fault or {})

    @classmethod
    def because_of(cls, at_fault: Mapping[str, str]) -> Refusal:
        """Refuse for these hosts' reasons. A reason that several share is given once."""
        hosts_of: dict[str, list[str]] = {}
        for name, reason in at_fault.items():
            hosts_of.setdefault(reason.removeprefix(f"{UNCHANGED}: ").removeprefix(f"{UNCHANGED}. "), []).append(name)
        told = [f"{excerpt(', '.join(names), 200)}: {reason.rstrip('.')}." for reason, names in hosts_of.items()]
        rest = [f"There are {len(told) - _MOST_REASONS} more reasons."] if told[_MOST_REASONS:] else []
        return cls(" ".join([*told[:_MOST_REASONS], *rest]), at_fault)


class HostError(Exception):
    """Work on another host has failed, or that host cannot be reached."""

    def __init__(self, host: str, reason: str, *, is_unreachable: bool = False) -> None:
        super().__init__(f"{host}: {reason}")
        self.host, self.reason, self.is_unreachable = host, reason, is_unreachable


@dataclass(frozen=True)
class Failure:
    """A reason to fail a run. Without a host, it is about the cluster or about what was asked for."""

    message: str
    host: str | None = None


UNCHANGED = "Nothing was changed"
# These become a message for the operator. Any other error is a fault of ours.
EXPECTED_ERRORS = (ClusterUnavailable, ConfigError, HostError, OptionError, ProbeError, Refusal)
_MOST_REASONS = 10


def message_of(error: Exception) -> str:
    if isinstance(error, Refusal):
        return f"{UNCHANGED}: {str(error).rstrip('.')}."
    return error.with_fix if isinstance(error, ConfigError) else str(error)


def failures_of(error: Exception) -> Sequence[Failure]:
    """Give one failure for each host that the error blames, or else one for the run."""
    if isinstance(error, HostError):
        return [Failure(error.reason, error.host)]
    if isinstance(error, Refusal) and error.at_fault:
        return [Failure(reason, name) for name, reason in error.at_fault.items()]
    return [Failure(message_of(error))]


def failed(message: str) -> Result:
    return {"failed": True, "msg": message}


def error_in(result: Mapping[str, Any]) -> str:
    """Give the reason why a host's task has no answer."""
    return excerpt(str(result.get("error") or result.get("msg") or "its task did not run"), 2000)

"""Lines for a terminal: wrapped, grouped by host, and free of escape sequences."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...module_utils._shell import excerpt

ERROR, WARNING, INFO = "error", "warning", "info"
# Each line comes with the severity that colours it, or None.
Line = tuple[str, str | None]
WIDTH = 110
END_OF_CHECK: Line = ("Nothing was changed. To do this, run the same command without --check", None)
_MOST_NAMES = 5


def grouped(texts: Iterable[tuple[str, str]], severity: str) -> Iterator[Line]:
    """Give each text once, after the hosts that it is about."""
    hosts_of: dict[str, list[str]] = {}
    for host, text in texts:
        hosts_of.setdefault(text, []).append(host)
    for text, hosts in hosts_of.items():
        yield from ((line, severity) for line, _ in wrapped(f"{host_list(hosts)}: {text}", ""))


def host_list(hosts: list[str]) -> str:
    return ", ".join(hosts[:_MOST_NAMES]) + (f" and {len(hosts) - _MOST_NAMES} more" if hosts[_MOST_NAMES:] else "")


def wrapped(text: str, indent: str) -> Iterator[Line]:
    # `excerpt` also keeps a host's escape sequences away from the terminal.
    lines = textwrap.wrap(
        excerpt(text, 700),
        WIDTH,
        initial_indent=indent,
        subsequent_indent="      ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return ((line, None) for line in lines)


def paragraph(text: str, severity: str | None = None) -> list[Line]:
    """Wrap a text into one paragraph, with a blank line before it."""
    lines = textwrap.wrap(excerpt(text, 6000), WIDTH, break_long_words=False, break_on_hyphens=False)
    return [("", None), *((line, severity) for line in lines)]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def messages(result: Mapping[str, Any]) -> Iterator[str]:
    """List what a person should read after one host's task."""
    yield from result.get("notes", ())
    if result.get("pending"):
        yield f"restart pending: {result['pending']}"
    for name, value in result.get("values_to_set", {}).items():
        yield f"remove {name}" if value is None else f"set {name}={value}"


def findings_complaint(subject: str, counts: Mapping[str, int], fail_on: str) -> str | None:
    """Say how many findings are at or above the severity `fail_on`, if any are."""
    failing = sum(counts[severity] for severity in failing_severities(fail_on))
    return f"{subject} has {counted(failing, 'finding')} at or above gpufleet_fail_on={fail_on}." if failing else None


def failing_severities(fail_on: str) -> list[str]:
    return {ERROR: [ERROR], WARNING: [ERROR, WARNING]}.get(fail_on, [])


def next_step(purpose: str, command: str) -> Line:
    """Give a command to copy. It is never wrapped."""
    return f"{purpose}: {command}", None

"""What a run hands to the next job of an AWX workflow. That job gets it as variables, so it has no text of a node's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

Artifact = dict[str, Any]

_PLAIN = re.compile(r"[\w.:/-]{1,80}", re.ASCII)


def slice_name(play_hosts: Iterable[str], *, is_sliced: bool) -> str | None:
    """Name this slice of a job. AWX does not tell a job which slice it is, so a slice goes by its first host."""
    return re.sub(r"\W", "_", min(play_hosts), flags=re.ASCII) if is_sliced else None


def published(playbook: str, content: Mapping[str, Any], part: str | None) -> Artifact:
    """Give the artifact under its variable's name.

    A workflow keeps one value for each name, so each slice has its own.
    """
    return {f"gpufleet_artifact_{part}" if part else "gpufleet_artifact": {"playbook": playbook, **content}}


def of_changes(results: Mapping[str, Mapping[str, Any]], *, failed: bool) -> Artifact:
    return {
        "failed": failed,
        "hosts": {
            name: {key: bool(result.get(key)) for key in ("changed", "restarted", "pending", "failed")}
            for name, result in results.items()
        },
    }


def plain_word(text: str | None) -> str | None:
    return text if text and _PLAIN.fullmatch(text) else None

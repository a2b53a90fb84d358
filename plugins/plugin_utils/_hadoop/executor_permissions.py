"""The owners and modes that container-executor demands of itself and of its cfg file."""

from __future__ import annotations

import posixpath
import stat
from collections.abc import Iterator

from ...module_utils._shell import excerpt
from . import keys
from .evidence import Evidence
from .problem import quoted


def permission_faults(program: str, evidence: Evidence, *, counts_sticky: bool) -> list[str]:
    """List what is wrong. In a sticky directory others cannot replace root's files, so it counts only on request."""
    return [*_program_faults(program, evidence), *_cfg_path_faults(evidence, counts_sticky)]


def _program_faults(program: str, evidence: Evidence) -> Iterator[str]:
    info = evidence.path(program)
    if not info.exists or info.is_directory:
        return
    group = evidence.executor_cfg and evidence.executor_cfg.get("", keys.EXECUTOR_GROUP)
    faults = {
        f"belongs to {excerpt(info.owner)} and not to root": info.uid != 0,
        "is not setuid": not info.mode & stat.S_ISUID,
        "can be run or written by anyone": info.mode & (stat.S_IXOTH | stat.S_IWOTH),
        f"has the group {excerpt(info.group)} and not {excerpt(group or '')}": group and group != info.group,
    }
    if found := [fault for fault, present in faults.items() if present]:
        yield f"{quoted(program)} (mode {info.mode:o}) {', and '.join(found)}"


def _cfg_path_faults(evidence: Evidence, counts_sticky: bool) -> Iterator[str]:
    path = evidence.executor_cfg_path
    while path.strip("/"):
        info = evidence.path(path)
        is_open = info.mode & (stat.S_IWGRP | stat.S_IWOTH) and (counts_sticky or not info.mode & stat.S_ISVTX)
        if info.exists and (info.uid != 0 or is_open):
            yield f"{quoted(path)} (owner {excerpt(info.owner)}, mode {info.mode:o}) can be written by others than root"
            return
        path = posixpath.dirname(path)

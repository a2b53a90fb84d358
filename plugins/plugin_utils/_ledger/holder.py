"""Tells whether the run that holds a node in a rollout is still at work."""

from __future__ import annotations

import multiprocessing
import os
from contextlib import suppress
from pathlib import Path

from .._records.progress import Holder
from .draft import Run


def holder_for(run: Run, expires: int) -> Holder:
    playbook = multiprocessing.parent_process()
    pid = (playbook and playbook.pid) or os.getpid()
    return Holder(run.id, expires, _this_controller(), pid, _start_of(pid))


def is_held_by_another(holder: Holder | None, run: Run, now: int) -> bool:
    """Say whether another run may still act on the node. On its own controller that shows, whatever the time."""
    if holder is None or holder.run == run.id:
        return False
    if holder.started and holder.controller == _this_controller():
        return _start_of(holder.pid) == holder.started
    return holder.expires >= now


def _start_of(pid: int) -> str:
    """Give what tells a process from a later one of the same id. It is empty for one that has ended."""
    with suppress(OSError):
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return "" if state == "Z" else fields[18]
    return ""


def _this_controller() -> str:
    """Name the space in which process ids have their meaning. It is empty on a system that does not tell."""
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return ""

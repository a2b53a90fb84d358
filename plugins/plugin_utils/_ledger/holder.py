"""Tells whether the run that holds a node in a rollout is still at work."""

from __future__ import annotations

import multiprocessing
import os
from contextlib import suppress
from pathlib import Path

from .._records.progress import Holder
from .draft import Run


def holder_for(run: Run, now: int) -> Holder:
    playbook = multiprocessing.parent_process()
    return Holder(run.id, now + run.claim_seconds, _this_controller(), (playbook and playbook.pid) or os.getpid())


def is_held_by_another(holder: Holder | None, run: Run, now: int) -> bool:
    """Say whether another run may still act on the node. On its own controller, its death shows at once."""
    if holder is None or holder.run == run.id or holder.expires < now:
        return False
    is_here = bool(holder.controller) and holder.controller == _this_controller()
    return not is_here or Path(f"/proc/{holder.pid}").exists()


def _this_controller() -> str:
    """Name the space in which process ids have their meaning. It is empty on a system that does not tell."""
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return ""

"""The guard's commands: guard.pyz STATE-DIRECTORY begin EPISODE | hook | leave REASON."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Sequence

from .episode import ENTER, START, Episode
from .guard import Guard, LeftToPeer
from .hold import MUTABLE
from .site import Site, Trouble

_LEAVE_SECONDS = 60
_LOCK_SECONDS = 70


def _lock(site: Site, *, supersede: bool) -> bool:
    """Take the guard's lock, ending the guard that has it.

    A guard can be ended at any moment, so that is how one makes way.
    """
    lock = os.open(site.directory / "safe-mode.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        pid = os.pread(lock, 20, 0).strip()
        with suppress(OSError, ValueError), open(f"/proc/{int(pid)}/cmdline", "rb") as arguments:
            if b"guard.pyz" in arguments.read():
                if not supersede:
                    return False
                os.kill(int(pid), signal.SIGTERM)
        _await_lock(lock)
    site.lock = lock
    _sign(lock)
    return True


def _await_lock(lock: int) -> None:
    """Wait for the guard's lock. A command of the last guard's may still be running."""
    for _ in range(_LOCK_SECONDS * 10):
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.1)
    raise Trouble(f"the last guard has not let go of its lock in {_LOCK_SECONDS} s")


def _sign(lock: int) -> None:
    with suppress(OSError):
        os.pwrite(lock, f"{os.getpid():<20}".encode(), 0)


def _detach(guard: Guard) -> None:
    """Run the guard in the background. The caller returns once the guard is on record."""
    heard, told = os.pipe()
    if os.fork():
        os.close(told)
        os.read(heard, 1)
        return
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    assert guard.site.lock is not None
    _sign(guard.site.lock)
    guard.episode.guard_pid = os.getpid()
    with suppress(OSError):
        guard.site.save(guard.episode)
    os.close(told)
    guard.wait()
    guard.release(None)
    os._exit(0)


def _begin(site: Site, episode: Episode) -> None:
    if old := site.episode():
        episode.loans = old.loans
        if not old.is_released:
            episode.old_limit, episode.was_standby = old.old_limit, old.was_standby
    else:
        site.save_peers_loans([])
    episode.since, episode.deadline = int(time.time()), int(time.time()) + episode.timeout
    episode.guard_pid = os.getpid()
    guard = Guard(site, episode)
    try:
        guard.hold()
    except (Trouble, OSError) as trouble:
        episode.leaving = f"the hold could not be made: {trouble}"
        # The running daemon never took it, so the file is all there is to undo.
        if site.scheduler != MUTABLE and not old:
            site.set_file_hold(is_on=False)
            site.save(None, episode.leaving)
        else:
            _detach(guard)
        raise
    _detach(guard)


def _is_entered_already(site: Site, new: Episode | None) -> bool:
    """Say whether safe mode is on already. Another run may have entered it since this one's plan was made."""
    return bool(new and new.cause == ENTER and (old := site.episode()) and not old.leaving)


def _is_held_in_file(site: Site) -> bool:
    return site.scheduler != MUTABLE and site.file_has_hold()


def _hook(site: Site) -> None:
    """Do the work of systemd's hook.

    It runs before each start of the ResourceManager, and again if systemd finds the guard killed.
    """
    armed, old = site.settings.get("armed"), site.episode()
    view = site.look()
    if armed and view.nodes is None and view.own_state is None and not site.is_running():
        site.check_yarn()
        _begin(
            site,
            Episode.of(
                {"cause": START, "by": "the start hook", "threshold": armed["threshold"], "timeout": armed["timeout"]}
            ),
        )
    elif old:
        _detach(Guard(site, old))
    elif _is_held_in_file(site) and not site.is_running():
        site.set_file_hold(is_on=False)


def _leave(site: Site, reason: str) -> None:
    old = site.episode()
    if not old and not _is_held_in_file(site):
        # Another run has left since this one's plan was made.
        return
    episode = old or Episode(START, [], 0)
    episode.leaving, episode.guard_pid = reason, os.getpid()
    guard = Guard(site, episode)
    try:
        is_out = guard.release(_LEAVE_SECONDS)
    except LeftToPeer:
        _detach(guard)
        return
    if not is_out:
        _detach(guard)
        cause = episode.trouble or "no ResourceManager is active, or the lender has not yet registered with it"
        raise Trouble(f"the guard has to keep trying: {cause}")


def main(arguments: Sequence[str]) -> int:
    os.umask(0o022)
    state_dir, verb, *rest = arguments
    try:
        site = Site(state_dir)
        new = Episode.of(json.loads(rest[0])) if verb == "begin" else None
        if not _lock(site, supersede=verb != "hook" and not _is_entered_already(site, new)):
            return 0
        if new:
            _begin(site, new)
        elif verb == "hook":
            _hook(site)
        else:
            _leave(site, rest[0])
    except (Trouble, OSError) as trouble:
        print(trouble, file=sys.stderr)
        return 1
    return 0

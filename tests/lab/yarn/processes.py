"""Waiting for things, and ending the processes that a lab started."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path


def wait_for(condition, what, timeout=90):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.1)
    return result


def command_line(pid):
    """Empty for a process that has ended, reaped or not."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
    except OSError:
        return ""


def is_alive(pid):
    """True until the last thread has ended: only then are a JVM's ports and locks free."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False
    return "State:\tZ" not in status or "Threads:\t1\n" not in status


def kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), f"processes {pids} to end")


def end_lab_processes(directory):
    """Kill each process that has a link in a host's proc directory, each guard of safe mode, and their descendants."""
    while pids := with_descendants(_linked(directory) | _guards(directory)):
        kill(pids)


def end_host_processes(root):
    while pids := with_descendants(_linked(root.parent, root.name)):
        kill(pids)


def _linked(directory, host="*"):
    pids = (int(link.name) for link in Path(directory).glob(f"{host}/proc/[0-9]*") if link.is_symlink())
    return _of_lab(directory, pids)


def _guards(directory):
    locks = Path(directory).glob("*/var/lib/gpufleet/safe-mode.lock")
    return _of_lab(directory, (int(pid) for lock in locks for pid in lock.read_text().split()))


def _of_lab(directory, pids):
    # A number may have passed to a stranger. All of ours name the lab's directory, in an argument.
    return {pid for pid in pids if f"{directory}/" in command_line(pid) and pid != os.getpid()}


def with_descendants(pids):
    parents = {}
    # A glob for the files themselves raises an error if a process ends meanwhile.
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(process.name)] = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    while children := {pid for pid, parent in parents.items() if parent in pids} - pids:
        pids |= children
    return pids

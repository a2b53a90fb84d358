"""Finds a run's steps at the SSH server, by what each command does to its host, and strikes after a chosen one."""

import os
import re
import signal
import threading
from contextlib import contextmanager, suppress

from tests.lab.yarn import processes

from .checker import is_changing

# The step that starts the first transaction.
LAUNCH = "launch"
# The lab, the daemons and safe mode's guard write these at any time.
_NOT_A_STEP = re.compile(
    r"/ballast$|/health/|/nm-recovery/|/gpufleet/yarn\.log|/safe-mode(\.log|\.lock|-state\.json)"
    # So does an operation, of which only the start is a step.
    r"|/cards/(?!.*-[a-z]+/lock$)"
)


class Tripwire:
    def __init__(self, cluster, *, at_leases=True):
        self._cluster, self._passed_over = cluster, set() if at_leases else {"ledger.lease", "ledger.lock"}
        self._strikes = []
        self._lock = threading.Lock()
        # For each command that changed something: its host, and the files.
        self.steps = []
        self.process = None
        self.orphans = set()

    def after_step(self, step, strike):
        """`strike(tripwire, connection)` runs before the controller hears of that step: a number from 1, or LAUNCH."""
        self._strikes.append((step, strike))

    @contextmanager
    def laid(self):
        server = self._cluster.server
        plain, server.around_command = server.around_command, self._around
        try:
            yield self
        finally:
            server.around_command = plain

    @contextmanager
    def _around(self, host, connection):
        before, was_changing = self._files(host), is_changing(host)
        yield
        # A wait for a slow transaction is no step, and would shift the numbers of the later ones.
        if was_changing and is_changing(host):
            return
        if names := {name for name, *_ in before ^ self._files(host)} - self._passed_over:
            with self._lock:
                self.steps.append(f"{host.name}: {' '.join(sorted(names))}")
                reached = (len(self.steps), LAUNCH if "transaction" in names else None)
                due = [strike for step, strike in self._strikes if step in reached]
                self._strikes = [(step, strike) for step, strike in self._strikes if step not in reached]
            for strike in due:
                strike(self, connection)

    def _files(self, host):
        found = set()
        for disk in self._cluster.disks(host.name):
            for path in (os.path.join(directory, name) for directory, _, names in os.walk(disk) for name in names):
                with suppress(FileNotFoundError):
                    if not _NOT_A_STEP.search(path) and not path.endswith("~"):
                        status = os.lstat(path)
                        name = "transaction" if "/transaction-" in path else os.path.basename(path)
                        found.add((name, path, status.st_ino, status.st_mtime_ns))
        return found


def kill_controller(tripwire, connection):
    pid = tripwire.process.pid
    # Ansible gives each worker a session of its own.
    family = processes.with_descendants({pid})
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    processes.kill(family)


def kill_playbook_alone(tripwire, connection):
    """As the kernel does when memory runs out. The task's worker process lives on, and is noted in `orphans`."""
    pid = tripwire.process.pid
    tripwire.orphans = processes.with_descendants({pid}) - {pid}
    os.kill(pid, signal.SIGKILL)


def cut_ssh(tripwire, connection):
    """The reply is lost. The run goes on if it can, and may connect again."""
    connection.close()

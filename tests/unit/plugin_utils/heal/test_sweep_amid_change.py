"""A sweep that meets the transaction of a run that was killed, before that has noted its restart."""

import fcntl
import subprocess
from contextlib import contextmanager

import pytest

from plugins.action import _sweep
from plugins.module_utils._shell import ProbeError
from plugins.plugin_utils._heal.observe import sweep_node
from tests.lab import local
from tests.lab.host import YARN_USER
from tests.lab.look_alike import look_alike
from tests.lab.setups import Worker

_STATE = "var/lib/gpufleet"
_REVISION = 7


@pytest.fixture
def worker(directory):
    return Worker(directory).apply()


@contextmanager
def lock_held(worker, *, by_transaction=True):
    """The holder keeps the lock until someone waits for it. Then it writes a record, and ends."""
    record = worker.write(f"{_STATE}/new.json", f'{{"format": 1, "gpus": [], "revision": {_REVISION}}}')
    if by_transaction:
        worker.write(f"{_STATE}/transaction-1/run", "")
    lock = worker.write(f"{_STATE}/lock", "")
    has_waiter = f"grep -q -e '-> FLOCK .*:{lock.stat().st_ino} ' /proc/locks"
    holding = f"echo; until {has_waiter}; do sleep 0.05; done; mv new.json node.json"
    with subprocess.Popen(
        ["flock", "--no-fork", lock, "sh", "-c", holding], cwd=record.parent, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        try:
            yield
        finally:
            holder.kill()


def sweep(worker, shell=None, restart_timeout=10, **keywords):
    options = local.options_for(_sweep.ActionModule.spec, worker, restart_timeout=restart_timeout)
    return sweep_node(shell or local.shell_of(worker), options, **keywords)


def test_an_attended_sweep_looks_once_the_transaction_has_ended(worker):
    with lock_held(worker):
        assert sweep(worker, is_attended=True).report.revision == _REVISION


def test_an_attended_sweep_refuses_a_host_whose_transaction_does_not_end(worker, monkeypatch):
    monkeypatch.setattr("plugins.plugin_utils._transaction.transaction._STEPS", 1)
    worker.write(f"{_STATE}/transaction-1/run", "")
    with worker.write(f"{_STATE}/lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ProbeError, match="another change is still under way on this host after 1 s"):
            sweep(worker, restart_timeout=1, is_attended=True)


def test_a_lock_that_cannot_be_opened_is_not_taken_for_a_transaction(worker):
    work = worker.write(f"{_STATE}/transaction-1/run", "").parent
    (work.parent / "lock").symlink_to("no/such/directory")

    assert sweep(worker, is_attended=True).is_quiet


def test_heal_looks_again_at_a_nodemanager_that_a_transaction_has_silenced(worker):
    with look_alike(worker, YARN_USER, worker.conf_dir), lock_held(worker):
        assert sweep(worker).report.revision == _REVISION


@pytest.mark.parametrize("is_attended", [True, False])
def test_a_reset_that_has_the_lock_is_not_waited_for(worker, is_attended):
    worker.write(f"{_STATE}/transaction-0/outcome", "done\n")
    with look_alike(worker, YARN_USER, worker.conf_dir), lock_held(worker, by_transaction=False):
        assert sweep(worker, is_attended=is_attended).report.revision == 0


def test_a_transaction_that_has_died_costs_a_silent_nodemanager_no_second_look(worker):
    shells = [local.shell_of(worker), local.shell_of(worker)]
    with look_alike(worker, YARN_USER, worker.conf_dir):
        sweep(worker, shells[0])
        for name in ("lock", "transaction-1/run"):
            worker.write(f"{_STATE}/{name}", "")
        sweep(worker, shells[1])

    assert shells[0].round_trips == shells[1].round_trips

"""A sweep that meets the transaction of a run that was killed, before that has noted its restart."""

import subprocess
from contextlib import contextmanager

import pytest

from plugins.action import _sweep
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
    """Gives a shell. Once that is asked to wait, the lock's holder takes a moment more, writes a record, and ends."""
    record = worker.write(f"{_STATE}/new.json", f'{{"format": 1, "gpus": [], "revision": {_REVISION}}}')
    if by_transaction:
        worker.write(f"{_STATE}/transaction-1/run", "")
    holding = ["flock", "lock", "sh", "-c", "echo; read -r _; sleep 1; mv new.json node.json"]
    with subprocess.Popen(holding, cwd=record.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        shell = local.shell_of(worker)

        def run(body):
            if by_transaction and "flock -w" in body:
                holder.stdin.close()
            return shell(body)

        yield run, shell


def sweep(worker, run, **keywords):
    options = local.options_for(_sweep.ActionModule.spec, worker, restart_timeout=10)
    return sweep_node(run, options, **keywords)


def test_an_attended_sweep_looks_once_the_transaction_has_ended(worker):
    with lock_held(worker) as (run, _):
        assert sweep(worker, run, is_attended=True).report.revision == _REVISION


def test_heal_looks_again_at_a_nodemanager_that_a_transaction_has_silenced(worker):
    with look_alike(worker, YARN_USER, worker.conf_dir), lock_held(worker) as (run, _):
        assert sweep(worker, run).report.revision == _REVISION


@pytest.mark.parametrize("is_attended", [True, False])
def test_a_reset_that_has_the_lock_is_not_waited_for(worker, is_attended):
    worker.write(f"{_STATE}/transaction-0/outcome", "done\n")
    with look_alike(worker, YARN_USER, worker.conf_dir), lock_held(worker, by_transaction=False) as (_, shell):
        answers = []

        def run(body):
            answers.append(shell(body))
            return answers[-1]

        sweep(worker, run, is_attended=is_attended)

    assert not any("waited" in answer for answer in answers)


def test_a_transaction_that_has_died_costs_a_silent_nodemanager_no_second_look(worker):
    shells = [local.shell_of(worker), local.shell_of(worker)]
    with look_alike(worker, YARN_USER, worker.conf_dir):
        sweep(worker, shells[0])
        for name in ("lock", "transaction-1/run"):
            worker.write(f"{_STATE}/{name}", "")
        sweep(worker, shells[1])

    assert shells[0].round_trips == shells[1].round_trips

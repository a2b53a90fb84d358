"""One fault of each family on the smallest cluster, and the proof that the checker can fail."""

import os
import signal
from random import Random

import pytest

from tests.lab.operating import finish
from tests.lab.yarn import wait_for

from .checker import violations
from .cluster import BUSY, COMMENT, busy_cluster
from .faults import ClockStep
from .recovery import await_orphans, check, run_again
from .stories import STORIES
from .tripwire import LAUNCH, Tripwire, kill_controller, kill_playbook_alone

pytestmark = pytest.mark.lab

FENCE, RESTORE = STORIES["fence"]


@pytest.fixture(scope="module")
def cluster():
    with busy_cluster(fenced=False) as cluster:
        yield cluster


def test_a_worker_process_that_outlives_ansible_playbook_only_unlocks_the_ledger(cluster):
    FENCE.prepare(cluster)
    with Tripwire(cluster).laid() as tripwire:
        tripwire.after_step(1, kill_playbook_alone)
        tripwire.process = FENCE.start(cluster)
        finish(tripwire.process)
        await_orphans(tripwire)

    assert (tripwire.process.returncode, bool(tripwire.orphans)) == (-signal.SIGKILL, True)
    # The second step is the worker's, so it did live on.
    assert tripwire.steps == ["rm1: ledger.lease ledger.lock", "rm1: ledger.lease"]
    assert (cluster.ledgers(), (cluster.hosts["rm1"].state_dir / "ledger.lease").exists()) == ({}, False)


def test_a_fence_whose_controller_is_killed_as_the_clock_steps_is_finished_by_the_next_run(cluster):
    clock = ClockStep(cluster, FENCE, Random(0))
    clock.host, clock.seconds = cluster.hosts[BUSY], 3600
    FENCE.prepare(cluster)
    with Tripwire(cluster).laid() as tripwire:
        tripwire.after_step(LAUNCH, lambda *_: clock.strike())
        tripwire.after_step(LAUNCH, kill_controller)
        tripwire.process = FENCE.start(cluster)
        finish(tripwire.process)
    assert tripwire.process.returncode == -signal.SIGKILL

    check(cluster, run_again(cluster, FENCE))
    assert cluster.monitor.finished > 0


def test_a_truncated_record_is_reported_and_its_fence_stays(cluster):
    record = cluster.hosts[BUSY].state_dir / "node.json"
    whole = record.read_bytes()
    record.write_bytes(b"")

    output = finish(process := RESTORE.start(cluster))

    assert (process.returncode, "our record is damaged" in output, record.read_bytes()) == (2, True, b""), output
    record.write_bytes(whole)
    check(cluster, output)


def test_the_checker_sees_each_kind_of_loss(cluster):
    rm, busy = cluster.hosts["rm1"], cluster.hosts[BUSY]
    (task,) = cluster.long_job.containers()
    twin = f"task {busy.address} {os.getpid()} {task.minors[0]}\n"
    busy.write(cluster.flow.directory / ".twin", twin).rename(cluster.flow.directory / "container_twin")
    (rm.state_dir / "ledger.lease").touch()
    rm.exclude_file.write_text("")
    site = busy.conf_dir / "yarn-site.xml"
    site.write_text(site.read_text().replace(COMMENT, "<"))
    found = violations(cluster, patience=0)
    os.kill(task.pid, signal.SIGKILL)
    busy.kill()
    wait_for(lambda: not task.is_alive(), "the task's end")
    told = "\n".join([*found, *violations(cluster, patience=0, budget=0)])

    losses = ["held twice", "ledger.lease is left", "exclusions became", "lost the operator's comment", "not parse"]
    losses += [f"{task.id} was killed", "its daemon is stopped", "over the budget"]
    assert [loss for loss in losses if loss not in told] == [], told

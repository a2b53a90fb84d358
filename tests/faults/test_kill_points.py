"""The controller is killed, or SSH is cut, after every step that changes something."""

import os

import pytest

from .kill_points import interrupt, survive_each_step
from .recovery import check, run_again
from .stories import STORIES
from .tripwire import cut_ssh, kill_controller, kill_playbook_alone

pytestmark = [pytest.mark.lab, pytest.mark.faults]


# Either half strikes at every step, and together they strike each with both blows.
@pytest.mark.parametrize("name", STORIES)
@pytest.mark.parametrize("blows", [(kill_controller, cut_ssh), (cut_ssh, kill_controller)], ids=["half1", "half2"])
def test_the_next_run_finishes_it(cluster_of, name, blows):
    cluster = cluster_of(workers=2)
    first, last = int(os.environ.get("GPUFLEET_FIRST_STEP", "1")), int(os.environ.get("GPUFLEET_LAST_STEP", "0"))

    counts = survive_each_step(cluster, STORIES[name], blows, first, last or None)

    print(f"steps: {counts}")
    # A transaction alone has two: its launch, and the fetching of its outcome.
    assert min(counts.values()) >= 2
    assert max(counts.values()) >= first, "GPUFLEET_FIRST_STEP is past the last step, so nothing was struck"


def test_the_next_run_finishes_it_when_only_ansible_playbook_is_killed(cluster_of):
    counts = survive_each_step(cluster_of(workers=2), STORIES["fence"], [kill_playbook_alone], 1)

    assert min(counts.values()) >= 2


def test_the_next_run_waits_for_a_dead_runs_lease_to_end(cluster_of):
    cluster, (fence, restore) = cluster_of(workers=2), STORIES["fence"]
    interrupt(cluster, fence, 2, kill_controller)
    assert (cluster.hosts["rm1"].state_dir / "ledger.lease").exists()

    # It undoes the dead run, where the other tests finish it.
    restore.prepare(cluster)
    check(cluster, run_again(cluster, restore))

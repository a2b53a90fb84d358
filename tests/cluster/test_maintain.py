"""`maintain` on real daemons."""

import json
import os
import re
import signal
import time
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from tests.lab.controller import failed_hosts
from tests.lab.demo import IMPATIENT
from tests.lab.gpus import DRIVER_VERSION
from tests.lab.job_stream import BudgetWatch, JobStream, repeating
from tests.lab.operating import changed, finish, ledger, play, rules, running, start_anew, start_playing, state, total
from tests.lab.yarn import Node, processes, wait_for

pytestmark = pytest.mark.lab

NEW_DRIVER = "570.172.08"


def tasks_file(cluster, *commands):
    """Each run of the tasks leaves its host's name in a file, which `visits` reads."""
    path, log = cluster.controller.directory / "upgrade.yml", cluster.directory / "visits"
    lines = [f"echo {{{{ inventory_hostname }}}} >>{log}", *commands]
    path.write_text(yaml.safe_dump([{"name": line.split()[0], "ansible.builtin.raw": line} for line in lines]))
    return str(path)


def visits(cluster):
    log = cluster.directory / "visits"
    return log.read_text().split() if log.exists() else []


def upgrade(cluster, driver=NEW_DRIVER):
    tasks = tasks_file(cluster, f"install-driver {driver}")
    return {
        "rollout": "r570",
        "maintain_tasks": tasks,
        "allow_reboot": True,
        "expected_driver": NEW_DRIVER,
        "driver_wait": 2,
    }


def stage_of(cluster, host):
    path = cluster.resourcemanagers[0].state_dir / "ledger.json"
    entries = json.loads(path.read_text()).get("nodes", {}) if path.exists() else {}
    return entries.get(host.address, {}).get("maintenance", {}).get("stage")


def offers(cluster):
    nodes = cluster.nodes_at_rm()
    return [nodes[host.name].gpus if nodes[host.name].state == "RUNNING" else None for host in cluster.nodemanagers]


@pytest.mark.long
def test_a_busy_fleet_is_upgraded_across_a_failover_a_plain_refresh_and_a_killed_controller():
    with running(*[Node()] * 4, resourcemanagers=2, rm_recovery=True, systemd=False) as cluster:
        hosts = cluster.nodemanagers
        play(cluster, "fence", target="gpu-02", gpus=3, reason="for good", driver_wait=2)
        cluster.active_rm().rmadmin(
            "-updateNodeResource", hosts[2].at_rm().id, "memory-mb=6000Mi,vcores=12,yarn.io/gpu=3"
        )
        # The operator's lower count and the fence are two GPUs, and two nodes may be out beside them.
        rollout = upgrade(cluster) | {"max_unavailable": 9}
        # Every node is busy until it is released, so that each blow meets a node that is being emptied.
        anchors = [cluster.submit(gpus=1, on=host).wait_running() for host in hosts]

        with repeating(JobStream(cluster), 1) as stream, repeating(BudgetWatch(cluster), 0.3) as watch:
            before = state(*cluster.hosts.values())
            plan = play(cluster, "maintain", "--check", **rollout)
            assert state(*cluster.hosts.values()) == before
            assert re.search(
                r"1\. gpu-0\d \(the canary\): would go now\. It would wait for .*? of application_", plan
            ), plan
            assert (plan.count("it waits for the canary"), [job.id in plan for job in anchors]) == (3, [True] * 4), plan

            run = start_playing(cluster, "maintain", **rollout)
            canary = wait_for(lambda: next((host for host in hosts if not host.at_rm().gpus), None), "a canary")
            # An override outlasts a failover only once the NodeManager has heard of it.
            time.sleep(2)
            cluster.fail_over()
            wait_for(lambda: len(cluster.nodes_at_rm()) == 4, "the nodes to register again")
            cluster.active_rm().rmadmin("-refreshNodes")
            assert (canary.at_rm().state, canary.at_rm().gpus, visits(cluster)) == ("RUNNING", 0, [])
            assert [job.release().wait() for job in anchors] == ["SUCCEEDED"] * 4

            wait_for(lambda: len(visits(cluster)) > 1 or run.poll() is not None, "the second node's tasks", 400)
            assert run.poll() is None, finish(run)
            processes.kill(processes.with_descendants({run.pid}))
            first = finish(run)
            for rm in cluster.resourcemanagers:
                (rm.state_dir / "ledger.lease").unlink(missing_ok=True)
            second = play(cluster, "maintain", **rollout)

        print(
            f"{len(stream.jobs)} jobs, {watch.looks} looks, at most {watch.most_out} GPUs out",
            first,
            cluster.output,
            sep="\n",
        )
        assert "Rollout r570 is finished: 4 of 4 nodes done" in second
        assert (stream.losses(), len(stream.jobs) > 8) == ([], True)
        # The watch takes the operator's lower count for one more GPU that is out.
        assert (4 < watch.most_out <= 9 + 1, watch.order[0], visits(cluster)[0]) == (True, canary.name, canary.name)
        assert [(host.driver_version, host.driver_fault, host.reboots) for host in hosts] == [(NEW_DRIVER, None, 1)] * 4
        assert (offers(cluster), total(cluster, hosts[2])) == ([4, 3, 3, 4], (6000, 12, 3))
        assert [rm.exclude_file.read_text() for rm in cluster.resourcemanagers] == ["", ""]

        before, seen = state(*cluster.hosts.values()), visits(cluster)
        assert not changed(play(cluster, "maintain", **rollout)), cluster.output
        assert (state(*cluster.hosts.values()), visits(cluster), rules(cluster, "error")) == (before, seen, [])


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared_cluster():
        with running(Node(), Node()) as cluster:
            yield cluster

    @pytest.fixture
    def cluster(self, shared_cluster):
        shared_cluster.release_jobs()
        (shared_cluster.directory / "visits").unlink(missing_ok=True)
        for host in shared_cluster.nodemanagers:
            host.reboots, host.is_down = 0, False
        start_anew(shared_cluster)
        return shared_cluster

    def test_tasks_that_break_the_driver_stop_the_rollout_at_the_canary(self, cluster):
        canary, other = cluster.nodemanagers
        pid = other.pid

        output = play(cluster, "maintain", status=2, **upgrade(cluster, "broken"))

        print(cluster.output)
        assert "gpu-01: FAILED: it does not pass the gate" in output, cluster.output
        assert (failed_hosts(output), visits(cluster), canary.reboots, other.pid) == (["gpu-01"], ["gpu-01"], 1, pid)
        job = cluster.submit(gpus=1, containers=6, seconds=1)
        assert (job.wait(), {task.host for task in job.containers()}, offers(cluster)) == (
            "SUCCEEDED",
            {other},
            [None, 4],
        )

        output = play(cluster, "maintain", **upgrade(cluster), target="gpu-01")
        assert f"gpu-01: done, with the driver {NEW_DRIVER}. 4 of 4 GPUs are on offer" in output, cluster.output
        assert offers(cluster) == [4, 4]

"""Emptying a node by shrinking it, for `drain`, `heal` and `configure`, and a ResourceManager that keeps work."""

import time

import pytest

from tests.lab.demo import IMPATIENT
from tests.lab.operating import changed, finish, ledger, play, rules, running, start_anew, start_playing, state, total
from tests.lab.yarn import Node, wait_for

pytestmark = [pytest.mark.lab, pytest.mark.long]

SHRINK = {"target": "gpu-01", "drain_method": "shrink"}


def outlives_a_few_heartbeats(job):
    time.sleep(3)
    return all(container.is_alive() for container in [*job.containers(), *job.masters()])


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared_cluster():
        with running(Node(), Node(), rm_recovery=True) as cluster:
            yield cluster

    @pytest.fixture
    def cluster(self, shared_cluster):
        shared_cluster.release_jobs()
        start_anew(shared_cluster)
        return shared_cluster

    def test_a_drain_outlasts_a_restart_and_a_plain_refresh_and_heal_ends_it(self, cluster):
        node, rm = cluster.node, cluster.hosts["rm1"]
        rm.rmadmin("-updateNodeResource", node.at_rm().id, "memory-mb=6000Mi,vcores=12,yarn.io/gpu=3")
        job = cluster.submit(gpus=1, on=node).wait_running()
        before = state(*cluster.hosts.values())
        assert (changed(play(cluster, "drain", "--check", **SHRINK)), state(*cluster.hosts.values())) == (True, before)

        assert f"Waiting for 2 containers of {job.id}" in play(cluster, "drain", **SHRINK)
        assert not changed(play(cluster, "drain", target="gpu-01"))
        play(cluster, "restore", target="gpu-01")
        assert total(cluster, node) == (6000, 12, 3)

        play(cluster, "drain", **SHRINK)
        rm.restart()
        wait_for(node.at_rm, "it to register again")
        rm.rmadmin("-refreshNodes")
        assert (outlives_a_few_heartbeats(job), total(cluster, node)) == (True, (128, 1, 0))
        node.restart()
        assert "mark-not-in-force" in rules(cluster, "error")
        play(cluster, "heal", **IMPATIENT)
        assert (total(cluster, node), job.release().wait()) == ((128, 1, 0), "SUCCEEDED")

        # One sweep excludes it. The next ends the drain, which Hadoop would not, after that restart under a job.
        play(cluster, "heal", **IMPATIENT)
        play(cluster, "heal", **IMPATIENT)
        assert (node.at_rm().state, node.pid) == ("DECOMMISSIONED", None)
        play(cluster, "restore", target="gpu-01")
        assert (total(cluster, node), "drain" in ledger(rm)["nodes"][node.address]) == ((6000, 12, 3), False)

    def test_a_restore_ends_a_drain_that_waits_and_its_deadline_kills_nothing(self, cluster):
        node = cluster.node
        job = cluster.submit(gpus=1, on=node).wait_running()
        run = start_playing(cluster, "drain", **SHRINK, drain_wait=120, drain_deadline=40)
        wait_for(lambda: not node.at_rm().gpus, "it to be shrunk")

        play(cluster, "restore", target="gpu-01")

        assert ("someone has restored it meanwhile" in finish(run), run.returncode) == (True, 2)
        assert (total(cluster, node), job.release().wait()) == ((8192, 16, 4), "SUCCEEDED")

    def test_a_deadline_ends_the_work_with_a_plain_exclude_file(self, cluster):
        node = cluster.node
        job = cluster.submit(gpus=1, on=node).wait_running()

        assert "The drain has ended" in play(cluster, "drain", **SHRINK, drain_deadline=5, drain_wait=60)

        assert (job.containers()[0].is_alive(), node.pid, node.at_rm().state.startswith("DECOMM")) == (
            False,
            None,
            True,
        )
        play(cluster, "restore", target="gpu-01")
        assert (total(cluster, node), job.report()["numNonAMContainerPreempted"]) == ((8192, 16, 4), 1)

    def test_hadoop_kills_at_a_resize_after_an_undone_drain_and_ours_do_not(self, cluster):
        node, rm = cluster.node, cluster.hosts["rm1"]
        job = cluster.submit(gpus=1, containers=4, on=node).wait_running()

        def drain_and_undo():
            play(cluster, "drain", target="gpu-01", force_past="budget")
            play(cluster, "restore", target="gpu-01", restore="drain")

        drain_and_undo()
        play(cluster, "drain", **SHRINK)
        assert outlives_a_few_heartbeats(job)
        play(cluster, "restore", target="gpu-01")
        drain_and_undo()
        # Four GPUs are in use, and the NodeManager registers with three.
        play(cluster, "fence", target="gpu-01", gpus=0)
        assert (node.at_rm().gpus, outlives_a_few_heartbeats(job)) == (3, True)
        play(cluster, "restore", target="gpu-01")

        drain_and_undo()
        rm.rmadmin("-updateNodeResource", node.at_rm().id, "memory-mb=8192Mi,vcores=16,yarn.io/gpu=1")
        assert not outlives_a_few_heartbeats(job)
        node.restart()

    def test_heal_ends_its_own_drain_that_hadoop_would_keep_for_ever(self, cluster):
        node = cluster.node
        job = cluster.submit(gpus=0, on=node).wait_running()
        node.restart()
        node.change_driver("1.2.3")
        healing = IMPATIENT | {"heal_on_host_fault": "drain"}

        # Where the node may not run rmadmin, it cannot be shrunk.
        node.variables["gpufleet_yarn_command"], usual = "false", node.variables["gpufleet_yarn_command"]
        cluster.write_inventory()
        assert "so YARN drains it" in play(cluster, "heal", **healing)
        node.variables["gpufleet_yarn_command"] = usual
        cluster.write_inventory()
        assert (node.at_rm().state, job.release().wait()) == ("DECOMMISSIONING", "SUCCEEDED")
        assert (outlives_a_few_heartbeats(job), node.at_rm().state) == (False, "DECOMMISSIONING")

        play(cluster, "heal", **healing)
        assert (node.at_rm().state, node.pid) == ("DECOMMISSIONED", None)


def test_with_a_lower_floor_no_container_at_all_lands_on_a_shrunk_node():
    floor = {"yarn.scheduler.minimum-allocation-mb": 1, "yarn.resource-types.memory-mb.minimum-allocation": 128}
    with running(Node(), Node(), rm_recovery=True, rm_properties=floor) as cluster:
        node = cluster.node
        job = cluster.submit(gpus=1, on=node).wait_running()

        play(cluster, "drain", **SHRINK)
        cluster.hosts["rm1"].restart()
        wait_for(node.at_rm, "it to register again")
        assert (total(cluster, node), job.release().wait()) == ((1, 1, 0), "SUCCEEDED")

        smallest = cluster.submit(gpus=0, containers=0, on=node)
        time.sleep(3)
        assert (smallest.state(), node.at_rm().containers) == ("ACCEPTED", 0)


def test_configure_finishes_a_busy_cluster_in_one_run_and_later_restarts_keep_work():
    with running(*[Node(gpu_settings=False)] * 2) as cluster:
        hosts, rm = cluster.nodemanagers, cluster.hosts["rm1"]
        assert "rm-restart-loses-work" in rules(cluster, "info")
        play(cluster, "configure", "--limit", "gpu-01", rm_recovery=True, manage_config=False)
        assert "set yarn.resourcemanager.recovery.enabled=true" in " ".join(cluster.output.split())
        for host in hosts:
            host.variables["gpufleet_manage_config"] = False
        cluster.write_inventory()
        play(cluster, "configure", rm_recovery=True)
        for host in hosts:
            del host.variables["gpufleet_manage_config"]
        cluster.write_inventory()
        jobs = {host: cluster.submit(gpus=0, on=host).wait_running() for host in hosts}
        log = cluster.directory / "checked"
        check = rm.write("check.yml", f"- ansible.builtin.raw: echo {{{{ inventory_hostname }}}} >>{log}\n")
        variables = {"allow_executor_change": True, "empty_nodes": True, "drain_wait": 400, "rm_recovery": True}

        run = start_playing(cluster, "configure", **variables, canary_tasks=str(check))
        for host in hosts:
            wait_for(lambda host=host: run.poll() is not None or total(cluster, host)[0] == 128, "it to be shrunk", 200)
            assert run.poll() is None, finish(run)
            if host is hosts[0]:
                time.sleep(1)
                rm.restart()
                wait_for(lambda: len(cluster.nodes_at_rm()) == 2, "the nodes to register again")
            assert jobs[host].release().wait() == "SUCCEEDED"
        output = finish(run)

        assert (run.returncode, log.read_text().split()) == (0, ["gpu-01"]), output
        assert [total(cluster, host) for host in hosts] == [(8192, 16, 4)] * 2
        assert not changed(play(cluster, "configure", **variables)), cluster.output
        assert (rules(cluster, "error"), "rm-restart-loses-work" in rules(cluster, "info")) == ([], False)

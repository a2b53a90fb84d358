"""`maintain` on real daemons."""

import json
import re
import time
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from tests.lab.controller import failed_hosts
from tests.lab.demo import IMPATIENT
from tests.lab.gpus import DRIVER_VERSION
from tests.lab.job_stream import BudgetWatch, JobStream, repeating
from tests.lab.operating import changed, finish, ledger, play, rules, running, start_anew, start_playing, state, total
from tests.lab.yarn import DEFAULT_VERSION, Node, processes, wait_for
from tests.lab.yarn.jobs import with_shuffle_service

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
            "-updateNodeResource", hosts[2].at_rm().id, "memory-mb=6000Mi,vcores=12,yarn.io/gpu=4"
        )
        # Two nodes may be out beside the fence.
        rollout = upgrade(cluster) | {"max_unavailable": 9}
        # Every node is busy until it is released, so that each blow meets a node that is being emptied.
        anchors = [cluster.submit(gpus=1, on=host).wait_running() for host in hosts]

        with repeating(JobStream(cluster), 1) as stream, repeating(BudgetWatch(cluster), 0.3) as watch:
            before = state(*cluster.hosts.values())
            plan = play(cluster, "maintain", "--check", **rollout)
            assert state(*cluster.hosts.values()) == before
            assert re.search(
                r"1\. gpu-0\d \(the canary\): its turn would come now\. It would wait for .*? of application_", plan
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
        assert (5 < watch.most_out <= 9, watch.order[0], visits(cluster)[0]) == (True, canary.name, canary.name)
        assert [(host.driver_version, host.driver_fault, host.reboots) for host in hosts] == [(NEW_DRIVER, None, 1)] * 4
        assert (offers(cluster), total(cluster, hosts[2])) == ([4, 3, 4, 4], (6000, 12, 4))
        assert [rm.exclude_file.read_text() for rm in cluster.resourcemanagers] == ["", ""]

        before, seen = state(*cluster.hosts.values()), visits(cluster)
        assert not changed(play(cluster, "maintain", **rollout)), cluster.output
        assert (state(*cluster.hosts.values()), visits(cluster), rules(cluster, "error")) == (before, seen, [])


@pytest.mark.long
def test_a_broken_canary_takes_no_job_of_a_busy_fleet():
    with running(*[Node()] * 4, systemd=False) as cluster:
        rollout = upgrade(cluster, "broken") | {"max_unavailable": 8}
        with repeating(JobStream(cluster), 1):
            output = play(cluster, "maintain", status=2, **rollout)
            job = cluster.submit(gpus=1, containers=6, seconds=1)
            assert job.wait() == "SUCCEEDED"

        (canary,) = failed_hosts(output)
        assert f"{canary}: FAILED: it does not pass the gate" in output, cluster.output
        assert (visits(cluster), canary in {task.host.name for task in job.containers()}) == ([canary], False)
        assert offers(cluster) == [None if host.name == canary else 4 for host in cluster.nodemanagers]


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared_cluster():
        with running(*[Node(properties=with_shuffle_service(DEFAULT_VERSION))] * 2) as cluster:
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

    @pytest.mark.long
    def test_a_scheduled_job_carries_a_rollout_with_a_window_and_a_pause_while_heal_keeps_off(self, cluster):
        first, second = cluster.nodemanagers
        job = cluster.submit(gpus=1, on=first).wait_running()
        other = cluster.submit(gpus=2, on=second).wait_running()
        rollout = upgrade(cluster) | {"maintain_wait": 0}
        later = (datetime.now(timezone.utc) + timedelta(days=2)).strftime("%a")

        assert "it waits for a window" in play(cluster, "maintain", **rollout, maintain_windows=later)
        assert offers(cluster) == [4, 4]
        output = play(cluster, "maintain", **rollout)
        assert re.search(rf"not finished: 0 of 2 .* gpu-01: waiting for 2 containers of {job.id} \(\w+\)", output), (
            output
        )
        assert (offers(cluster), rules(cluster, "error")) == ([0, 4], [])
        assert "being emptied" in play(cluster, "fence", status=2, target="gpu-01", gpus=3)

        play(cluster, "pause_maintain", reason="freeze")
        assert job.release().wait() == "SUCCEEDED"
        assert "it is empty, and maintenance is paused" in play(cluster, "maintain", **rollout | {"maintain_wait": ""})
        first.change_driver("1.2.3")
        assert "under maintenance, in the rollout r570" in play(cluster, "heal", **IMPATIENT, heal_breaker=1)
        assert (visits(cluster), ledger(cluster.hosts["rm1"])["nodes"][first.address].get("marks")) == ([], None)

        play(cluster, "resume_maintain")
        assert "not finished: 1 of 2 nodes done" in play(cluster, "maintain", **rollout)
        assert (offers(cluster), first.driver_version) == ([4, 0], NEW_DRIVER)
        output = play(cluster, "maintain", **rollout, maintain_skip="gpu-02")
        assert "is finished: 1 of 2 nodes done, and 1 skipped" in output, cluster.output
        assert (offers(cluster), second.driver_version, other.release().wait()) == ([4, 4], DRIVER_VERSION, "SUCCEEDED")
        assert not changed(play(cluster, "maintain", **rollout))

    @pytest.mark.long
    def test_a_streaming_job_is_spared_at_the_deadline_unless_it_may_be_ended(self, cluster):
        node = cluster.node
        job = cluster.submit(gpus=1, on=node).wait_running()
        rollout = {"rollout": "a", "maintain_tasks": tasks_file(cluster), "target": "gpu-01", "maintain_deadline": 3}

        output = play(cluster, "maintain", **rollout)
        assert (
            f"it is skipped, and returns untouched: at its deadline it still waited for 2 containers of {job.id}"
            in output
        )
        assert (total(cluster, node), visits(cluster), job.containers()[0].is_alive()) == ((8192, 16, 4), [], True)

        output = play(cluster, "maintain", **rollout, maintain_retry="gpu-01", maintain_on_deadline="kill")
        assert f"ended the work that was left at the deadline: 2 containers of {job.id}" in output, cluster.output
        assert (total(cluster, node), visits(cluster), job.containers()[0].is_alive()) == (
            (8192, 16, 4),
            ["gpu-01"],
            False,
        )
        assert job.report()["numNonAMContainerPreempted"] == 1

    @pytest.mark.long
    def test_it_waits_for_shuffle_data_but_not_for_an_application_that_keeps_none(self, cluster):
        job = cluster.submit(gpus=1, containers=8).wait_running()
        node = next(host for host in cluster.nodemanagers if host is not job.master().host)
        (directory,) = (node.data_dir / "local").glob(f"usercache/*/appcache/{job.id}")
        data = node.write(directory / "output/attempt_0/file.out", bytes(3 << 20))
        for task in (task for task in job.containers() if task.host is node):
            job.release(task)
        wait_for(lambda: not node.at_rm().containers, "its containers to end")
        rollout = {"rollout": "a", "maintain_tasks": tasks_file(cluster), "target": node.name, "maintain_wait": 0}

        assert f"waiting for 3 MiB of shuffle data of {job.id} (" in play(cluster, "maintain", **rollout)
        assert (total(cluster, node), visits(cluster)) == ((128, 1, 0), [])
        data.unlink()
        assert "is finished: 1 of 1 node done" in play(cluster, "maintain", **rollout)

        assert (total(cluster, node), job.state()) == ((8192, 16, 4), "RUNNING")
        assert cluster.submit(gpus=4, on=node, seconds=1).wait() == job.release().wait() == "SUCCEEDED"

    @pytest.mark.long
    def test_a_reboot_that_would_not_work_or_does_not_happen_fails_the_node(self, cluster):
        node, rollout = cluster.node, upgrade(cluster) | {"target": "gpu-01"}
        node.install_kernel("6.10.0", with_nvidia=False)
        try:
            assert "the kernel that would boot, 6.10.0, has no NVIDIA module" in play(
                cluster, "maintain", status=2, **rollout
            )
        finally:
            node.install_kernel("6.10.0")
        assert "with exit status 7: no BMC" in play(
            cluster, "maintain", status=2, **rollout, reboot_command="echo no BMC; exit 7"
        )
        output = play(cluster, "maintain", status=2, **rollout, reboot_command="true", reboot_timeout=10)
        assert "has passed, and yet the host did not reboot" in output
        assert "rollout-stopped" in rules(cluster, "warning")

        assert "gpufleet_maintain_retry=gpu-01" in play(cluster, "maintain", status=2, **rollout)
        assert (len(visits(cluster)), node.reboots, offers(cluster)) == (3, 0, [None, 4])
        # The operator reboots it by hand, and it passes with no further attempt.
        node.reboot(start=False)
        play(cluster, "maintain", **rollout)
        assert (len(visits(cluster)), offers(cluster)) == (3, [4, 4])

    @pytest.mark.long
    def test_a_node_whose_handler_fails_is_skipped_by_name_and_one_that_is_down_blocks_nobody(self, cluster):
        first, second = cluster.nodemanagers
        role = cluster.controller.directory / "roles/driver"
        first.write(role / "tasks/main.yml", "- {ansible.builtin.raw: 'true', notify: Load it}\n")
        first.write(
            role / "handlers/main.yml",
            "- {name: Load it, ansible.builtin.raw: 'test {{ inventory_hostname }} != gpu-02'}\n",
        )
        tasks = first.write(role.with_name("site.yml"), f"- ansible.builtin.include_role: {{name: {role}}}\n")
        rollout = {"rollout": "a", "maintain_tasks": str(tasks), "max_unavailable": 8, "force_past": "last_gpu"}
        first.is_down = True
        cluster.server.drop_connections(first)

        output = play(cluster, "maintain", status=2, **rollout)
        assert ("gpu-02: FAILED: the task" in output, "Load it" in output, offers(cluster)) == (
            True,
            True,
            [4, None],
        ), cluster.output
        output = play(cluster, "maintain", status=2, **rollout, maintain_skip="gpu-02")
        assert (failed_hosts(output), "gpu-01: it cannot be reached" in output) == (["gpu-01"], True), cluster.output

        first.is_down = False
        assert "gpu-02: skipped, and out of service" in play(cluster, "maintain", **rollout)
        play(cluster, "restore", target="gpu-02")
        assert (offers(cluster), (second.state_dir / "shrunk.json").exists()) == ([4, 4], False)


@pytest.mark.long
def test_no_more_datanodes_go_down_than_hdfs_can_lose():
    with running(*[Node(gpus=1)] * 4, hdfs="on workers", systemd=False) as cluster:
        hosts, hdfs = cluster.nodemanagers, cluster.datanodes
        for number in range(6):
            hosts[0].write(f"data/{number}", str(number))
        hdfs.shell("-put", hosts[0].root / "data", "/data")
        rollout = {"rollout": "k", "allow_reboot": True, "maintain_reboot": True, "max_unavailable": 3}
        rollout["target"] = "gpu-01,gpu-02,gpu-03"

        hdfs.stop(hosts[3])
        wait_for(lambda: hdfs.seconds_since_heard(hosts[3]) > 16, "the NameNode to miss it")
        output = play(cluster, "maintain", **rollout, maintain_wait=0)
        assert f"it could not be rebooted, since the DataNode {hosts[3].address}:" in output, cluster.output
        assert offers(cluster) == [1] * 4
        hdfs.start(hosts[3])

        down, stages = set(), set()

        class Watch:
            def step(self):
                down.add(sum(not hdfs.runs_on(host) for host in hosts))
                stages.add(sum(stage_of(cluster, host) is not None for host in hosts))

        with repeating(Watch(), 0.2):
            output = play(cluster, "maintain", **rollout)

        assert ("its reboot waits until the DataNode of" in output, max(down), max(stages)) == (True, 1, 2), (
            cluster.output
        )
        assert ([host.reboots for host in hosts], offers(cluster)) == ([1, 1, 1, 0], [1] * 4)
        assert hdfs.shell("-cat", "/data/*") == "012345"

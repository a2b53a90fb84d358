"""Evicting, resetting, rebooting, testing and returning a GPU, on real daemons."""

import gzip
import json
import re
import time
from pathlib import Path

import pytest

from tests.lab import demo
from tests.lab.controller import failed_hosts
from tests.lab.cuda import install_cuda
from tests.lab.gpus import make_gpus
from tests.lab.operating import (
    await_operations,
    changed,
    ledger,
    play,
    play_honestly,
    rules,
    running,
    start_anew,
)
from tests.lab.yarn import Node, wait_for

pytestmark = pytest.mark.lab
long = pytest.mark.long

QUICK = {"test_seconds": 1, "driver_wait": 2, "heal_clean_sweeps": 1, "heal_clean_seconds": 0}
CONSENTS = {"allow_gpu_reset": True, "allow_reboot": True}


@long
def test_the_demos_story():
    with demo.spark_cluster() as cluster:
        job, victim, survivors, counts = demo.tell_story(cluster, lambda *lines: None)

        assert (counts, len(survivors), victim.is_alive()) == ([6, 5, 5, 5, 6], 2, False)
        assert [gpu.resets for gpu in victim.host.gpus] == [index == victim.minor for index in range(3)]
        assert re.search(r"gpufleet: this container was ended because its GPU \d .* has failed: .*Xid 48", job.log())
        assert job.report()["finalStatus"] == "SUCCEEDED"


class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with running(Node(), Node()) as cluster:
            yield cluster

    @pytest.fixture
    def node(self, cluster):
        start_anew(cluster)
        for host in cluster.nodemanagers:
            host.reboots = 0
            install_cuda(host)
        yield cluster.node
        cluster.release_jobs()

    def heal(self, cluster, *arguments, **variables):
        output = play(cluster, "heal", *arguments, **QUICK | CONSENTS | {"heal_enabled": True} | variables)
        await_operations(*cluster.nodemanagers)
        return output

    def heal_until(self, cluster, condition, most=15, **variables):
        outputs = []
        while not condition():
            assert len(outputs) < most, outputs[-3:]
            outputs.append(self.heal(cluster, **variables))
        return " ".join(outputs)

    def repair(self, cluster, *arguments, **variables):
        return play(cluster, "repair", *arguments, **QUICK | CONSENTS | variables)

    def faults(self, cluster):
        return json.loads((cluster.controller.report_dir / "heal.json").read_text())["nodes"]["gpu-01"]["faults"]

    def test_heal_evicts_resets_tests_and_returns_a_gpu_while_the_other_jobs_run_on(self, cluster, node):
        victim, other = (cluster.submit(gpus=1, on=node).wait_running() for _ in range(2))
        index = victim.containers()[0].minors[0]
        node.fail_gpu(index)

        assert (
            "which holds the failed GPU" in self.heal(cluster, evict_from_failed_gpus=cluster.real_cgroups)
            or not cluster.real_cgroups
        )
        assert (node.at_rm().gpus, self.faults(cluster)[0]["needs_operator"]) == (3, False)
        assert victim.containers()[0].is_alive() != cluster.real_cgroups
        victim.release().wait()
        self.heal(cluster)
        assert [gpu.resets for gpu in node.gpus] == [each == index for each in range(4)]
        assert ("test GPU" in self.heal(cluster), node.at_rm().gpus) == (True, 3)
        assert ("has passed its test" in self.heal(cluster), node.at_rm().gpus) == (True, 4)

        assert (other.release().wait(), node.reboots, node.gpus[index].values) == ("SUCCEEDED", 0, {})
        # The Xid is still in the kernel log.
        assert rules(cluster, "error") == []
        (report,) = node.state_dir.glob("cards/*/*-reset/nvidia-bug-report.log.gz")
        assert b"<remapped_row_pending>Yes" in gzip.decompress(report.read_bytes())

    @long
    def test_a_refused_reset_becomes_a_reboot_that_waits_for_the_nodes_work(self, cluster, node):
        job = cluster.submit(gpus=0, on=node).wait_running()
        node.fail_gpu(1).gpus[1].refusal_of_reset = "Resetting GPU 00000000:27:00.0 is not supported."

        output = self.repair(cluster, repair_wait=25, status=2)
        assert ("is not supported" in output, f"of {job.id}" in output, node.reboots) == (True, True, 0)
        assert job.release().wait() == "SUCCEEDED"
        output = self.repair(cluster)

        assert "returned GPU 1 (0000:27:00.0): it is well, and has passed its test" in output
        assert (node.reboots, node.at_rm().state, node.at_rm().gpus) == (1, "RUNNING", 4)
        assert cluster.submit(gpus=4, on=node, seconds=1).wait() == "SUCCEEDED"
        assert not changed(self.repair(cluster))

    @long
    def test_a_host_that_never_comes_back_is_reported_once_and_holds_up_no_other(self, cluster, node):
        other = cluster.nodemanagers[1]
        node.fail_gpu(0, "reboot").stays_down = True
        settings = {"allow_gpu_reset": False, "reboot_timeout": 10, "heal_breaker": "100%"}
        self.heal_until(cluster, (node.state_dir / "reboot-order").exists, **settings)
        wait_for(lambda: node.is_down, "its reboot")
        since = ledger(cluster.hosts["rm1"])["nodes"][node.address]["maintenance"]["since"]
        wait_for(lambda: time.time() > since + 11, "its time to be up")

        assert "did not come back from its reboot" in self.heal(cluster, status=2, **settings)
        assert failed_hosts(cluster.output) == ["gpu-01"]
        assert ("FAILED" in self.heal(cluster, **settings), self.faults(cluster)[0]["needs_operator"]) == (True, True)
        other.fail_gpu(2)
        assert "returned GPU 2" in self.repair(cluster, target="gpu-02", heal_breaker="100%")

        node.power_on()
        self.heal_until(cluster, lambda: (node.at_rm().state, node.at_rm().gpus) == ("RUNNING", 4), **settings)
        assert node.reboots == 1

    @long
    def test_a_card_that_fails_its_test_after_a_reboot_gets_a_ticket_and_its_replacement_is_taken_in(
        self, cluster, node
    ):
        bad = node.fail_gpu(2).gpus[2]
        test = {"test_command": f'[ "$CUDA_VISIBLE_DEVICES" != {bad.uuid} ] || {{ echo 7 wrong words; exit 1; }}'}

        output = self.repair(cluster, status=2, **test)

        assert ("candidate for return to its vendor" in output, bad.resets, node.reboots) == (True, 1, 1)
        self.heal(cluster, **test)
        (fault,) = self.faults(cluster)
        assert (fault["needs_operator"], node.at_rm().state, node.at_rm().gpus) == (True, "RUNNING", 3)
        ticket = (Path(fault["ticket"]) / "ticket.txt").read_text()
        wanted = [fault["serial"], bad.uuid, bad.bus_id, node.driver_version, "dram_uncorrectable", "nvidia-bug-report"]
        assert [
            each
            for each in (*wanted, "reset: carried out", "reboot: carried out", "7 wrong words")
            if each not in ticket
        ] == []
        assert re.search(r"(?m)^\d{4}-\S+Z \S+ Xid 48", ticket)
        assert "has failed its last test" in play(cluster, "restore", target="gpu-01", gpus=2, status=2)
        assert (changed(self.repair(cluster, status=2, **test)), bad.resets, node.reboots) == (False, 1, 1)

        node.gpus[2] = make_gpus("spare", 3)[2]
        node.reboot()
        advice = play(cluster, "restore", target="gpu-01")
        assert ("Run repair" in advice, "force" in advice) == (True, False)
        assert "took in GPU 2 (0000:34:00.0): it is well, and has passed its test" in self.repair(cluster, **test)
        assert (node.at_rm().gpus, bad.uuid in (node.state_dir / "node.json").read_text()) == (4, False)

    @long
    def test_a_fault_during_a_repair_is_fenced_and_tested_too(self, cluster, node):
        job = cluster.submit(gpus=0, on=node).wait_running()
        node.fail_gpu(0, "reboot")
        self.heal_until(cluster, (node.state_dir / "shrunk.json").exists)
        # One that the reboot cures, and one that it does not.
        node.fail_gpu(1, "reboot").fail_gpu(2, None)
        self.heal(cluster)
        assert job.release().wait() == "SUCCEEDED"

        output = self.heal_until(cluster, lambda: (node.at_rm().state, node.at_rm().gpus) == ("RUNNING", 3), most=20)

        assert all(f"return GPU {n} (" in output for n in (0, 1))
        self.heal(cluster)
        (fault,) = self.faults(cluster)
        assert (fault["gpu"], fault["needs_operator"], bool(fault["ticket"])) == (node.gpus[2].uuid, True, True)
        tested = {path.parent.name for path in node.state_dir.glob("cards/*/*-test")}
        assert (tested, node.reboots) == ({gpu.uuid for gpu in node.gpus[:2]}, 1)

    @long
    @pytest.mark.parametrize("choice", ["withdraw", "drain", "unhealthy"])
    def test_a_gpu_off_the_bus_gets_a_reboot_and_every_gpu_its_test(self, cluster, node, choice):
        play(cluster, "configure", "--limit", "gpu-01", driver_wait=2)
        node.gpus[3].lost, node.gpus[3].cured_by = True, "reboot"
        node.apply().log_xid(3, 79, "GPU has fallen off the bus.")

        self.repair(cluster, heal_on_host_fault=choice)

        assert (node.reboots, node.at_rm().state, node.at_rm().gpus) == (1, "RUNNING", 4)
        assert len(list(node.state_dir.glob("cards/*/*-test"))) == 4
        assert [gpu.resets for gpu in node.gpus] == [0] * 4

    @long
    def test_repair_takes_on_an_operators_fence_and_finds_the_gpu_under_its_new_minor(self, cluster, node):
        node.fail_gpu(1).gpus[1].minor_after_reset = 7
        play(cluster, "fence", target="gpu-01", gpus="1,2")
        assert (bool(self.heal(cluster)), node.gpus[1].resets) == (True, 0)

        assert "not a valid boolean" in play(cluster, "repair", "--check", allow_gpu_reset="ture", status=2)
        advice = play(cluster, "repair", target="gpu-01", gpus=1, status=2)
        assert ("gpufleet_gpus=1 -e gpufleet_allow_gpu_reset=true" in advice, "retry" in advice) == (True, False)
        output = play_honestly(cluster, "repair", **QUICK, allow_gpu_reset=True)

        assert ("returned GPU 1" in output, "GPU 2 (0000:34:00.0) stays fenced" in output) == (True, True)
        job = cluster.submit(gpus=3, on=node).wait_running()
        assert job.containers()[0].minors == (0, 3, 7) or not cluster.real_cgroups
        job.release().wait()
        assert ("returned GPU 2" in self.repair(cluster, target="gpu-01", gpus=2), node.gpus[2].resets) == (True, 0)
        node.gpus[1].minor, node.gpus[1].minor_after_reset = 1, None

    @long
    def test_a_container_with_a_failed_and_a_sound_gpu_is_evicted_and_the_fence_finished(self, cluster, node):
        job = cluster.submit(gpus=2, on=node).wait_running()
        node.fail_gpu(job.containers()[0].minors[0])
        assert ("pending" in self.heal(cluster), job.containers()[0].is_alive()) == (True, True)

        self.heal(cluster, evict_from_failed_gpus=True)

        assert (job.containers()[0].is_alive(), node.at_rm().gpus) == (False, 3)

    @long
    def test_test_gpus_spares_a_busy_gpu_keeps_a_failed_one_out_and_returns_the_others(self, cluster, node):
        job = cluster.submit(gpus=1, on=node).wait_running()
        install_cuda(node, {node.gpus[1].uuid: "memory", node.gpus[2].uuid: "busy"})
        output = play(cluster, "test_gpus", target="gpu-01", test_seconds=1, max_unavailable=2, status=2)

        outcomes = (
            "GPU 0 .{15}was not tested, since container_",
            "GPU 1 .{15}has FAILED",
            "test of GPU 2 .{15}could not run",
            "GPU 3 .{15}has passed",
        )
        assert [each for each in outcomes if not re.search(each, output)] == []
        assert (node.at_rm().gpus, job.release().wait()) == (3, "SUCCEEDED")
        assert "has failed its last test" in play(cluster, "restore", target="gpu-01", gpus=1, status=2)

        install_cuda(node)
        play(cluster, "test_gpus", target="gpu-01", gpus=1, test_seconds=1)
        assert node.at_rm().gpus == 4

    @long
    def test_heal_leaves_a_card_that_was_taken_off_the_list_by_hand(self, cluster, node):
        play(cluster, "configure", "--limit", "gpu-01", driver_wait=2)
        (listing,) = (path for path in node.conf_dir.glob("*gpu*.xml") if "3:3" in path.read_text())
        listing.write_text(listing.read_text().replace(",3:3", ""))
        node.restart()

        assert all("taken off the list by hand" in self.heal(cluster) for _ in range(2))
        node.fail_gpu(0)
        self.repair(cluster)

        assert node.at_rm().gpus == 3
        assert node.reboot().at_rm().gpus == 3

    @long
    def test_maintain_keeps_a_node_out_whose_gpu_fails_its_test_until_that_is_fenced(self, cluster, node):
        install_cuda(node, {node.gpus[1].uuid: "arithmetic"})
        tasks = node.write(cluster.directory / "nothing.yml", "- raw: 'true'\n")
        rollout = {"rollout": "r1", "target": "gpu-01", "maintain_tasks": str(tasks), "test_seconds": 1}

        assert "has failed its last test" in play(cluster, "maintain", **rollout, status=2)
        assert "has failed its last test" in play(cluster, "restore", target="gpu-01", status=2)
        play(cluster, "fence", target="gpu-01", gpus=1)

        assert "3 of 4 GPUs are on offer" in play(cluster, "maintain", **rollout)
        assert len(list(node.state_dir.glob("cards/*/*-test"))) == 4 + 3

    @long
    def test_test_gpus_on_a_drained_node_keeps_a_failed_gpu_fenced_past_the_restore(self, cluster, node):
        install_cuda(node, {node.gpus[3].uuid: "ecc"})
        play(cluster, "drain", target="gpu-01", drain_wait=60)
        wait_for(lambda: node.pid is None, "its NodeManager to exit")

        play(cluster, "test_gpus", target="gpu-01", test_seconds=1, status=2)
        assert node.pid is None
        play(cluster, "restore", target="gpu-01")

        assert (node.at_rm().state, node.at_rm().gpus) == ("RUNNING", 3)
        assert (bool(self.heal(cluster)), self.faults(cluster)[0]["needs_operator"]) == (True, True)

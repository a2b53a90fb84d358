"""`heal` on real daemons."""

import json
import re

import pytest

from tests.lab import local
from tests.lab.demo import IMPATIENT
from tests.lab.gpus import ECC_FAULT, make_gpus
from tests.lab.hadoop_files import DEVICES
from tests.lab.operating import changed, ledger, play, rules, running, state, total
from tests.lab.yarn import Node, wait_for

pytestmark = pytest.mark.lab


def heal(cluster, *arguments, **variables):
    return play(cluster, "heal", *arguments, **IMPATIENT | variables)


def report(cluster):
    return json.loads((cluster.controller.report_dir / "heal.json").read_text())


@pytest.mark.long
def test_with_no_consent_and_no_test_a_gpu_that_someone_has_reset_returns_untested():
    with running(Node()) as cluster:
        node, jobs = cluster.node, [cluster.submit(gpus=1).wait_running() for _ in range(2)]
        node.fail_gpu(2)

        assert "gpufleet_allow_gpu_reset is not set" in heal(cluster) + heal(cluster)
        assert report(cluster)["nodes"]["gpu-01"]["faults"][0]["needs_operator"]
        jobs.append(cluster.submit(gpus=1).wait_running())
        assert jobs[-1].containers()[0].minors == (3,) or not cluster.real_cgroups
        assert [job.wait() for job in [job.release() for job in jobs]] == ["SUCCEEDED"] * 3
        node.gpus[2].values = {}
        node.apply()
        assert (bool(heal(cluster)), node.at_rm().gpus) == (True, 3)
        assert ("it is well, but untested" in heal(cluster), node.at_rm().gpus) == (True, 4)

        # Its Xid is still in the log, and the audit knows of the reset too.
        assert (rules(cluster, "error"), ledger(cluster.hosts["rm1"])["format"]) == ([], 1)
        history = [event["text"].split(":")[0] for event in report(cluster)["nodes"]["gpu-01"]["history"]]
        assert history == ["fault on GPU 2 (0000", "fenced", "no longer fenced"]
        # This sweep drops the waiver of the Xid, which the note in the kernel log has made needless.
        assert "All is well" in heal(cluster)
        before = state(*cluster.hosts.values())
        assert (changed(heal(cluster)), state(*cluster.hosts.values())) == (False, before)


@pytest.mark.long
class TestTwoNodes:
    """Each test leaves both nodes whole."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with running(Node(), Node()) as cluster:
            play(cluster, "configure", "--limit", "gpu-01", driver_wait=2)
            yield cluster

    @pytest.fixture(autouse=True)
    def starts_anew(self, cluster):
        for path in cluster.hosts["rm1"].state_dir.glob("ledger.json*"):
            path.unlink()
        yield
        assert [(host.at_rm().state, host.at_rm().gpus) for host in cluster.nodemanagers] == [("RUNNING", 4)] * 2

    def test_it_only_reports_until_it_is_enabled_and_while_paused(self, cluster):
        node = cluster.node
        node.gpus[0].values = {"compute_mode": "Prohibited"}
        node.gpus[1].values = ECC_FAULT
        node.apply()
        before = state(*cluster.hosts.values())

        for output in (play(cluster, "heal"), heal(cluster, "--check")):
            assert "Would do gpu-01: fence GPU 1" in output
            assert "Prohibited -- seen in 1 of 3 sweeps" in output
        assert state(*cluster.hosts.values()) == before
        play(cluster, "pause_heal", reason="upgrade")
        assert (changed(play(cluster, "pause_heal")), "heal is paused" in heal(cluster)) == (False, True)
        play(cluster, "resume_heal")
        assert "under maintenance" in heal(cluster, maintenance="yes")
        assert state(node)[0] == [before[0][1]]
        node.gpus[0].values = node.gpus[1].values = {}
        node.apply()

    def test_a_driver_mismatch_on_every_node_trips_the_breaker(self, cluster):
        directory = cluster.directory / "textfiles"
        heal(cluster, metrics_dir=str(directory))
        last_good = (directory / "gpufleet-success-all.prom").read_text()
        for host in cluster.nodemanagers:
            host.driver_fault = "mismatch"
            host.apply()
        before = state(*cluster.nodemanagers)

        output = heal(cluster, status=2, metrics_dir=str(directory), max_unavailable="100%", heal_allow_last_gpu=True)

        assert ("2 of 2 GPU nodes went bad" in output, "gpufleet.yarn.resume_heal" in output) == (True, True)
        assert state(*cluster.nodemanagers) == before
        assert "\ngpufleet_heal_breaker_tripped 1\n" in (directory / "gpufleet.prom").read_text()
        assert (directory / "gpufleet-success-all.prom").read_text() == last_good
        for host in cluster.nodemanagers:
            host.driver_fault = None
            host.apply()
        heal(cluster, status=2)
        play(cluster, "resume_heal")
        assert "All is well" in heal(cluster)

    def test_a_host_wide_fault_withdraws_the_gpus_and_keeps_cpu_work(self, cluster):
        node = cluster.node
        job = cluster.submit(gpus=0, on=node).wait_running()
        node.log_xid(1, 79, "GPU has fallen off the bus.")

        heal(cluster)
        assert (node.at_rm().state, node.at_rm().gpus, job.containers()[0].is_alive()) == ("RUNNING", 0, True)
        assert [cluster.submit(gpus=0, on=node, seconds=1).wait(), job.release().wait()] == ["SUCCEEDED"] * 2
        node.write("dev/kmsg", "")
        assert "it needs a reboot first" in heal(cluster)

        node.reboot()
        heal(cluster)
        assert node.at_rm().gpus == 0
        heal(cluster)

    @pytest.mark.parametrize(("choice", "out"), [("drain", "DECOMMISSION"), ("unhealthy", "UNHEALTHY")])
    def test_users_can_choose_a_drain_or_the_unhealthy_mark(self, cluster, choice, out):
        node = cluster.node
        node.driver_fault = "mismatch"
        node.apply()
        cluster.active_rm().rmadmin("-updateNodeResource", node.at_rm().id, "memory-mb=5000Mi,vcores=5,yarn.io/gpu=4")

        heal(cluster, heal_on_host_fault=choice)
        wait_for(lambda: node.at_rm().state.startswith(out), out)
        assert "gpufleet_force_past=gate would restore it" in play(cluster, "restore", target="gpu-01")
        # After a reboot under earlier applications, Hadoop keeps the drain open until heal ends it.
        heal(cluster, heal_on_host_fault=choice)
        assert not changed(heal(cluster, heal_on_host_fault=choice)), cluster.output
        node.driver_fault = None
        node.apply()
        heal(cluster, heal_on_host_fault=choice, heal_clean_sweeps=1)
        assert total(cluster, node) == (5000, 5, 4)

    def test_a_card_that_is_missing_after_a_reboot_and_its_replacement(self, cluster):
        node = cluster.node
        heal(cluster)
        gone = node.gpus.pop(1)
        for minor, gpu in enumerate(node.gpus):
            gpu.minor = minor
        node.reboot()
        pid = node.pid

        assert f"fence GPU {gone.bus_id}: it is missing" in heal(cluster)
        assert (node.at_rm().gpus, node.pid) == (3, pid)
        (fault,) = report(cluster)["nodes"]["gpu-01"]["faults"]
        assert (fault["gpu"], fault["serial"].isdigit()) == (gone.uuid, True)

        node.gpus.insert(1, make_gpus("spare", 2)[1])
        for minor, gpu in enumerate(node.gpus):
            gpu.minor = minor
        node.reboot()
        heal(cluster)
        assert "Done gpu-01: take in GPU 1" in heal(cluster)
        assert gone.uuid not in (node.state_dir / "node.json").read_text()

    def test_a_flapping_gpu_causes_no_restart_storm(self, cluster):
        node, pids = cluster.node, []
        for values in [ECC_FAULT, {}] * 5:
            node.gpus[3].values = values
            node.apply()
            pids.append(node.pid)
            output = heal(cluster, heal_clean_sweeps=1)

        assert (len({*pids, node.pid}) - 1, node.at_rm().gpus) == (5, 3)
        assert re.search(r"only an operator can restore it \(serial number \d+; .*Reset", output)
        play(cluster, "restore", target="gpu-01")

    def test_a_fence_that_a_rewrite_undid_is_put_back(self, cluster):
        node = cluster.nodemanagers[1]
        site = (node.conf_dir / "yarn-site.xml").read_text()
        play(cluster, "fence", target="gpu-02", gpus=0)
        node.write(node.conf_dir / "yarn-site.xml", site)
        node.restart()
        assert (node.at_rm().gpus, rules(cluster, "error")) == (4, ["fence-undone"])
        # It gets the fenced GPU and a healthy one, and its cgroup shows only the second.
        job = cluster.submit(gpus=2, on=node).wait_running()

        assert ("nobody can open" in heal(cluster), node.at_rm().gpus) == (True, 0)
        job.release().wait()
        heal(cluster)

        assert (node.at_rm().gpus, rules(cluster, "error")) == (3, [])
        assert (
            ledger(cluster.hosts["rm1"])["nodes"][node.address]["marks"]["fences"][node.gpus[0].uuid]["owner"]
            == "operator"
        )
        play(cluster, "restore", target="gpu-02")


@pytest.mark.long
def test_a_nodemanager_that_a_lost_gpu_kept_from_starting_comes_up_with_the_rest():
    with running(Node(properties={DEVICES: "auto"}, start=False)) as cluster:
        node = cluster.node
        node.gpus[1].lost = True
        assert local.nodemanager_facts(node.apply())["will_start"] is False

        heal(cluster)

        assert (node.at_rm().state, node.at_rm().gpus) == ("RUNNING", 3)

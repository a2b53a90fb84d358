"""The `configure` playbook against real daemons."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from tests.lab import local
from tests.lab.controller import CHECKOUT
from tests.lab.hadoop_files import DEVICES, DISCOVERY
from tests.lab.host import IS_ROOT
from tests.lab.operating import GPU, play, rules, running, state
from tests.lab.requirements import require_program
from tests.lab.yarn import Node, wait_for
from tests.lab.yarn.installation import make_yarn_directory

pytestmark = pytest.mark.lab

CONSENT = {"gpufleet_allow_executor_change": True, "gpufleet_allow_calculator_change": True}


def configure(cluster, *arguments, **keywords):
    return play(cluster, "configure", *arguments, **keywords)


def diff_lines(cluster):
    return [line for line in cluster.output.splitlines() if re.match(r"[-+@]", line)]


def test_from_no_gpu_settings_to_a_gpu_job():
    nodes = Node(minors=[1, 2, 3, 0]), Node(gpus=0, name="cpu-01")
    with running(*nodes, gpu_settings=False, resourcemanagers=2, kill_mode="control-group") as cluster:
        hosts = cluster.hosts.values()
        before = state(*hosts)
        standby, active = sorted(cluster.resourcemanagers, key=lambda rm: rm is cluster.active_rm())

        refusal = configure(cluster, status=2)
        assert ("gpufleet_allow_executor_change" in refusal, "gpufleet_allow_calculator_change" in refusal) == (
            True,
            True,
        )
        checked = configure(cluster, "--check", "--diff", **CONSENT)
        planned = diff_lines(cluster)
        assert ("changes the user of every job" in checked, "makes vcores count" in checked) == (True, True)
        assert state(*hosts) == before

        done = configure(cluster, "--diff", **CONSENT)
        assert diff_lines(cluster) == planned
        assert "+    <value>0:1,1:2,2:3,3:0</value>" in planned
        assert re.search(rf"{standby.name}, {active.name}: will change .*? and restart the ResourceManager", done), (
            cluster.output
        )
        assert re.search(r"gpu-01: changed \d+ settings in .*?yarn-site.xml.*? and restarted the NodeManager", done)
        assert ("#!/bin/sh" in done, "/bin/boot" in done) == (False, True)
        with_types = re.findall(
            r"^\+\+\+ .*/([^/]+)/etc/hadoop/conf/resource-types.xml", "\n".join(planned), re.MULTILINE
        )
        assert with_types[:2] == [standby.name, active.name]
        assert cluster.active_rm() is (standby if cluster.zookeeper else active)

        job = cluster.submit(gpus=2, containers=2).wait_running()
        if cluster.real_cgroups:
            assert sorted(container.minors for container in job.containers()) == [(0, 3), (1, 2)]
        assert job.release().wait() == "SUCCEEDED"
        assert rules(cluster, "error") == []

        after = state(*hosts)
        assert not re.search(r"changed=[1-9]", configure(cluster))
        assert state(*hosts) == after


@pytest.mark.long
class TestMisconfiguredNode:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with running(Node(start=False)) as cluster:
            cluster.original = (cluster.node.conf_dir / "yarn-site.xml").read_text()
            yield cluster

    @pytest.mark.parametrize(
        ("properties", "fault", "gpus"),
        [
            ({DEVICES: "auto", DISCOVERY: "/no/such/place"}, None, 4),
            ({DEVICES: "auto", DISCOVERY: "/usr/bin/ls"}, None, 4),
            ({DEVICES: "0,1"}, None, 4),
            ({DEVICES: "auto"}, "not-loaded", 0),
            ({DEVICES: "auto"}, "no GPUs", 0),
        ],
        ids=["missing", "wrong", "malformed", "failing", "none"],
    )
    def test_yarn_9217_ends_with_a_running_nodemanager(self, cluster, properties, fault, gpus):
        node = cluster.node.stop()
        node.write(node.conf_dir / "yarn-site.xml", cluster.original)
        (node.state_dir / "node.json").unlink(missing_ok=True)
        node.driver_fault, node.gpus = (None, []) if fault == "no GPUs" else (fault, node.gpus)
        node.apply().set_properties(properties)
        assert local.nodemanager_facts(node)["will_start"] is False

        output = configure(cluster)

        assert (node.pid is not None, node.at_rm().state, node.at_rm().gpus) == (True, "RUNNING", gpus)
        if not gpus:
            assert "serves CPU work alone" in output
            assert cluster.submit(gpus=0, seconds=1).wait() == "SUCCEEDED"


@pytest.mark.long
class TestBusyNodes:
    """The tests follow one another, while the same two jobs run."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        nodes = [Node(minors=[1, 2, 3, 0], properties={DEVICES: "auto"})] * 2
        with running(*nodes, kill_mode="control-group", rm_recovery=True) as cluster:
            cluster.jobs = [
                cluster.submit(gpus=1, containers=2, on=host).wait_running() for host in cluster.nodemanagers
            ]
            cluster.containers = [container for job in cluster.jobs for container in [job.master(), *job.containers()]]
            yield cluster

    @pytest.fixture(autouse=True)
    def work_survives(self, cluster):
        yield
        assert [
            container for job in cluster.jobs for container in [job.master(), *job.containers()]
        ] == cluster.containers
        assert all(container.is_alive() for container in cluster.containers)
        assert [job.state() for job in cluster.jobs] == ["RUNNING"] * 2

    def test_a_start_that_fails_is_rolled_back_and_no_second_node_is_touched(self, cluster):
        first, second = cluster.nodemanagers
        files, untouched = state(first)[1], state(second)

        with socket.create_server((first.address, 0)) as taken:
            address = f"{first.address}:{taken.getsockname()[1]}"
            output = configure(cluster, status=2, gpufleet_properties={"yarn.nodemanager.localizer.address": address})

        assert "did not come up with the new files (the daemon exited), so the old ones are back" in output
        assert (state(first)[1], state(second)) == (files, untouched)
        assert first.get("info") is not None

    def test_containers_keep_their_gpus_and_an_override_is_put_back(self, cluster):
        first, second = cluster.nodemanagers
        cluster.hosts["rm1"].rmadmin("-updateNodeResource", second.at_rm().id, f"memory-mb=6000Mi,vcores=16,{GPU}=3")
        wait_for(lambda: second.at_rm().gpus == 3, "the override")
        pid = second.pid

        configure(cluster)

        total = cluster.get(f"nodes/{second.at_rm().id}")["node"]["totalResource"]
        assert (second.pid != pid, total["memory"], second.at_rm().gpus) == (True, 6000, 3)
        for host, job in zip(cluster.nodemanagers, cluster.jobs, strict=True):
            manager = local.nodemanager_facts(host)
            held = {container["id"]: container["minors"] for container in manager["containers"]}
            assert manager["in_force"][DEVICES] == "0:1,1:2,2:3,3:0"
            assert sorted(held[container.id] for container in job.containers()) == [[1], [2]]
        more = cluster.submit(gpus=2, on=first).wait_running()
        assert more.containers()[0].minors == ((0, 3) if cluster.real_cgroups else (0, 1, 2, 3))
        more.release().wait()

    def test_taking_a_gpu_away_waits_for_an_empty_node(self, cluster):
        pid = cluster.node.pid

        output = configure(
            cluster, "--limit", "gpu-01", gpufleet_reserved_gpus="0", gpufleet_allow_killing_containers=True
        )
        pending = local.rules_of(local.audit(cluster.node))
        configure(cluster, "--limit", "gpu-01", gpufleet_reserved_gpus=[])

        assert "restart pending: containers are running, and 0:1 would leave the device list" in output
        assert (cluster.node.pid, pending, local.rules_of(local.audit(cluster.node), "error")) == (
            pid,
            ["configure-unfinished"],
            [],
        )

    def test_the_recovery_state_does_not_move_under_containers(self, cluster):
        elsewhere = str(cluster.node.data_dir / "elsewhere")

        result = local.configure(cluster.node, dry_run=True, recovery_dir=elsewhere, allow_killing_containers=True)

        assert (result["restarted"], "recovery.dir changes" in result["pending"]) == (False, True)

    def test_the_list_does_not_change_under_the_containers_of_a_stopped_nodemanager(self, cluster):
        result = local.configure(cluster.node.stop(), dry_run=True, reserved_gpus=["0"])
        cluster.node.start()

        assert "would leave the device list" in result["pending"]
        assert not [path for path in result["changed_files"] if path.endswith(".xml")]

    def test_the_resourcemanager_is_not_restarted_into_files_without_recovery(self, cluster):
        before = state(cluster.hosts["rm1"])

        output = configure(cluster, gpufleet_rm_properties={"yarn.resourcemanager.recovery.enabled": False})

        assert ("would kill the applications" in output, state(cluster.hosts["rm1"])) == (True, before)

    def test_the_nodemanager_comes_back_when_the_controller_dies_after_the_stop(self, cluster):
        node, controller = cluster.node, cluster.controller
        pid, variables = node.pid, json.dumps({"gpufleet_properties": {"site.marker": "1"}})
        command = [
            "ansible-playbook",
            "-i",
            cluster.inventory,
            "gpufleet.yarn.configure",
            "--limit",
            node.name,
            "-e",
            variables,
        ]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        with subprocess.Popen(command, env=controller.environment, start_new_session=True, **quiet) as playbook:
            wait_for(lambda: not os.path.exists(f"/proc/{pid}"), "the stop")
            os.killpg(playbook.pid, signal.SIGKILL)
            cluster.server.drop_connections()

        wait_for(
            lambda: node.pid and node.is_ready() and not list(node.state_dir.glob("restarting-*")), "the NodeManager"
        )
        assert "site.marker" in (node.conf_dir / "yarn-site.xml").read_text()

    def test_a_transaction_that_is_killed_is_finished_by_the_next_run(self, cluster):
        node = cluster.nodemanagers[1]
        stop = f"systemctl stop {node.unit}" if IS_ROOT else node.variables["gpufleet_nm_stop_command"]
        # The stop command's grandparent is the transaction.
        fatal = f"{stop}; kill -9 $(cut -d ' ' -f 4 /proc/$PPID/stat)"

        output = configure(
            cluster, "--limit", node.name, status=2, gpufleet_nm_stop_command=fatal, gpufleet_properties={"a": "1"}
        )
        assert ("run again to finish it" in output, node.pid) == (True, None)
        configure(cluster, "--limit", node.name)

        assert (node.pid is not None, node.at_rm().gpus) == (True, 3)

    def test_the_restart_task_alone(self, cluster):
        pid = cluster.node.pid

        result = cluster.controller.task(cluster.inventory, {"gpufleet.yarn.nodemanager_restart": {}}, hosts="gpu-01")[
            "gpu-01"
        ]

        assert (result["restarted"], result["pending"], cluster.node.pid != pid) == (True, None, True)

    def test_the_resourcemanager_is_not_restarted_while_a_node_drains(self, cluster):
        rm = cluster.hosts["rm1"]
        rm.exclude_file.write_text(cluster.node.address)
        rm.rmadmin("-refreshNodes", "-g", "-1", "-server")
        before = state(rm)

        output = configure(cluster, gpufleet_rm_properties={"site.marker": "1"})

        assert ("would end the drain" in output, state(rm)) == (True, before)
        rm.exclude_file.write_text("")
        rm.rmadmin("-refreshNodes", "-g", "-1", "-server")

    def test_with_recovery_the_resourcemanager_restarts_under_running_jobs(self, cluster):
        pid = cluster.hosts["rm1"].pid

        configure(cluster, gpufleet_rm_properties={"site.marker": "1"})

        assert cluster.hosts["rm1"].pid != pid
        wait_for(lambda: [job.state() for job in cluster.jobs] == ["RUNNING"] * 2, "the masters to register again")

    def test_absent_removes_ours_and_keeps_the_gpus(self, cluster):
        configure(cluster, "--limit", "gpu-01", gpufleet_state="absent")

        left = [path.name for path in state(cluster.node)[1] if "gpufleet" in path.name and not path.name.endswith("~")]
        assert (left, list(cluster.node.state_dir.glob("bin")), cluster.node.at_rm().gpus) == ([], [], 4)


@pytest.mark.long
def test_without_recovery_nothing_restarts_until_the_work_is_done():
    with running(Node(), gpu_settings=False, systemd=False) as cluster:
        rm, node = cluster.hosts["rm1"], cluster.node
        job = cluster.submit(gpus=0).wait_running()
        pids, site = state(rm, node)[0], (node.conf_dir / "yarn-site.xml").read_bytes()

        output = configure(cluster, **CONSENT, gpufleet_allow_killing_containers=True)
        assert "rm1: restart pending: a restart would kill the applications" in output
        assert (state(rm, node)[0], (node.conf_dir / "yarn-site.xml").read_bytes()) == (pids, site)
        assert "configure-unfinished" in rules(cluster, "warning")
        assert job.release().wait() == "SUCCEEDED"

        configure(cluster, **CONSENT)
        assert (node.at_rm().gpus, "configure-unfinished" in rules(cluster, "warning")) == (4, False)


@pytest.mark.long
def test_on_a_busy_node_killing_needs_consent_and_the_executor_never_changes():
    with running(Node(gpu_settings=False)) as cluster:
        node = cluster.node
        job = cluster.submit(gpus=0).wait_running()
        pid = node.pid

        assert "containers are running, and the executor changes" in configure(
            cluster, **CONSENT, gpufleet_allow_killing_containers=True
        )
        assert "would kill the running containers: NodeManager recovery is off" in configure(
            cluster, gpufleet_isolation=False
        )
        assert (node.pid, job.containers()[0].is_alive()) == (pid, True)
        assert not [path for path, text in state(node)[1].items() if path.suffix == ".conf" and b"KillMode" in text]

        configure(cluster, gpufleet_isolation=False, gpufleet_allow_killing_containers=True)
        assert (node.pid != pid, node.at_rm().gpus) == (True, 4)

        job.release().wait()
        wait_for(lambda: not node.at_rm().containers, "an empty node")
        old_cache = make_yarn_directory(node.data_dir / "local/usercache/someone")
        configure(cluster, **CONSENT)
        assert not old_cache.exists()

        files = state(node)[1]
        too_full = {"yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb": 10**9}
        assert "the node became UNHEALTHY" in configure(cluster, status=2, gpufleet_properties=too_full)
        assert (state(node)[1], node.at_rm().state) == (files, "RUNNING")


@pytest.mark.long
def test_after_a_reboot_systemd_lists_the_renumbered_cards_and_the_sites_health_script_counts():
    with running(Node(properties={"yarn.nodemanager.health-checker.interval-ms": 1000}), systemd=True) as cluster:
        node = cluster.node
        answer = node.write("opt/answer", "fine\n")
        node.set_properties(
            {
                "yarn.nodemanager.health-checker.script.path": node.write(
                    "opt/check", f"#!/bin/sh\ncat {answer}\n", 0o755
                )
            }
        )
        configure(cluster, gpufleet_reserved_gpus=[0])

        node.stop().run("systemctl", "stop", "gpufleet-boot.service")
        node.hierarchy.rmdir()
        node.write("proc/sys/kernel/random/boot_id", "second boot\n")
        node.gpus.reverse()
        for minor, gpu in enumerate(node.gpus):
            gpu.minor = minor
        node.apply().start()

        job = cluster.submit(gpus=3).wait_running()
        assert local.nodemanager_facts(node)["in_force"][DEVICES] == "0:0,1:1,2:2"
        if cluster.real_cgroups:
            assert (job.containers()[0].minors, job.master().minors) == ((0, 1, 2), ())
        answer.write_text("ERROR disk\n")
        wait_for(
            lambda: (node.at_rm().state, node.at_rm().health_report.strip()) == ("UNHEALTHY", "ERROR disk"),
            "the report",
        )


@pytest.mark.long
def test_the_molecule_scenario(controller):
    require_program("mvn", "maven")
    process = controller.run("env", "-C", CHECKOUT, "molecule", "test", "--scenario-name", "configure", timeout=900)

    assert process.returncode == 0, process.stdout
    assert "A container can have all four GPUs" in process.stdout

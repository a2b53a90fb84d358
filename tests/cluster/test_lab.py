"""The lab itself: what other tests take for granted about its daemons, jobs and teardown."""

import ipaddress
import re
import subprocess
from pathlib import Path

import pytest

from tests.lab.controller import Controller
from tests.lab.hadoop_files import DEVICES
from tests.lab.host import IS_ROOT, TENANT_USER, YARN_USER
from tests.lab.operating import running
from tests.lab.requirements import require_program
from tests.lab.safe_mode import guard_pid, safe_mode
from tests.lab.yarn import Cluster, DaemonExited, Node, SubmissionRejected, cgroups, distribution, wait_for
from tests.lab.yarn.processes import command_line, is_alive

pytestmark = pytest.mark.lab


@pytest.fixture(scope="class")
def cluster():
    with Cluster([Node(minors=[1, 2, 3, 0]), Node(gpus=2, start=False)], systemd=IS_ROOT) as cluster:
        yield cluster


@pytest.mark.long
class TestRunningCluster:
    def test_the_resourcemanager_knows_the_started_node(self, cluster):
        assert {name: (node.state, node.gpus) for name, node in cluster.nodes_at_rm().items()} == {
            "gpu-01": ("RUNNING", 4)
        }

    def test_a_daemon_is_found_in_its_hosts_proc(self, cluster):
        host = cluster.hosts["gpu-01"]
        process = host.root / f"proc/{host.pid}"
        assert process.owner() == YARN_USER
        assert b"\0-Dproc_nodemanager\0" in (process / "cmdline").read_bytes()
        assert f"CLASSPATH={host.conf_dir}:".encode() in (process / "environ").read_bytes()

    def test_daemons_listen_on_loopback_only(self, cluster):
        sockets = subprocess.check_output([require_program("ss", "iproute2"), "-Hlntup"], text=True).splitlines()
        for host in (cluster.hosts["rm1"], cluster.hosts["gpu-01"]):
            pid = host.pid
            addresses = {line.split()[4].rpartition(":")[0] for line in sockets if f"pid={pid}," in line}
            assert addresses == {host.address}
            assert ipaddress.ip_address(host.address).is_loopback

    def test_ansible_reaches_each_hosts_own_yarn(self, cluster):
        arguments = ["all", "-i", cluster.inventory, "-m", "ansible.builtin.raw", "-a", "yarn classpath"]
        output = Controller(cluster.directory).run("ansible", *arguments).stdout
        assert dict(re.findall(r"^(\S+) \| CHANGED .*\n([^:]+):", output, re.MULTILINE)) == {
            name: str(host.conf_dir) for name, host in cluster.hosts.items()
        }

    def test_containers_get_their_own_gpus_and_outlive_a_restart(self, cluster):
        host = cluster.hosts["gpu-01"]
        job = cluster.submit(gpus=1, containers=2).wait_running()
        tasks = job.containers()
        assert [(host.root / f"proc/{task.pid}").owner() for task in tasks] == [TENANT_USER] * 2
        if cluster.real_cgroups:
            assert sorted(task.minors for task in tasks) == [(1,), (2,)]
            assert job.master().minors == ()

        before = host.pid
        host.restart()

        assert host.pid != before
        assert all(task.is_alive() for task in tasks)
        assert job.containers() == tasks
        assert host.at_rm().used_gpus == 2
        assert job.release().wait() == "SUCCEEDED"
        wait_for(lambda: not list(host.hierarchy.glob("container_*")), "the containers' cgroups to go")

    def test_an_oversized_request_is_rejected(self, cluster):
        with pytest.raises(SubmissionRejected, match=re.escape("yarn.io/gpu")):
            cluster.submit(containers=0, master_gpus=5)

    def test_a_failed_start_names_its_cause(self, cluster):
        host = cluster.hosts["gpu-02"].set_properties({DEVICES: "0:0,0:0"})
        with pytest.raises(DaemonExited, match="duplicate"):
            host.start()

    @pytest.mark.long
    def test_a_reboot_ends_the_work_and_finishes_a_change_of_driver(self, cluster):
        host = cluster.hosts["gpu-01"]
        task = cluster.submit(on=host).wait_running().containers()[0]
        assert host.change_driver("580.65.06").run("nvidia-smi", "-L", check=False).returncode == 18

        host.reboot()

        assert (task.is_alive(), host.at_rm().gpus) == (False, 4)
        assert "580.65.06" in host.run("nvidia-smi").stdout


@pytest.mark.long
def test_teardown_ends_orphaned_containers_and_leaves_nothing():
    with running(Node(gpus=1), systemd=False) as cluster:
        job = cluster.submit().wait_running()
        pids = [host.pid for host in cluster.hosts.values()] + [job.master().pid, job.containers()[0].pid]
        safe_mode(cluster, "enter")
        pids.append(guard_pid(cluster.hosts["rm1"]))
        # Its containers are now nobody's children.
        cluster.hosts["gpu-01"].kill()
        assert job.containers()[0].is_alive()

    assert not any(map(is_alive, pids))
    assert not [path for path in Path("/proc").glob("[0-9]*") if str(cluster.directory) in command_line(path.name)]
    assert not [group for point, _ in cgroups.mounts() for group in point.glob(f"{cluster.directory.name}*")]
    assert not cluster.directory.exists()


def test_a_cache_that_others_can_write_is_refused(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("GPUFLEET_LAB_CACHE", str(tmp_path))
    with pytest.raises(RuntimeError, match="only you can write"):
        distribution.jars(distribution.DEFAULT_VERSION)

"""Safe mode on real daemons, with one ResourceManager."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.lab.operating import GPU, finish, play, play_honestly, rules, running, start_playing, total
from tests.lab.requirements import require_root
from tests.lab.safe_mode import (
    CPU_NODE,
    CPU_SIZE,
    LIMIT,
    hadoop_files,
    is_out,
    kill_guard,
    limit_in_force,
    log,
    safe_mode,
    until,
)
from tests.lab.yarn import Node, SubmissionRejected
from tests.lab.yarn.mapreduce import start_pi

pytestmark = pytest.mark.lab


@pytest.mark.long
def test_yarn_9421():
    types, option = f"{GPU},testres", "-Dyarn.app.mapreduce.am.resource.testres=1"
    with running(*[Node(gpus=0, gpu_settings=False)] * 2, start=False, systemd=False) as cluster:
        rm, (plain, special) = cluster.hosts["rm1"], cluster.nodemanagers
        for host in cluster.hosts.values():
            host.set_properties({"yarn.resource-types": types}, "resource-types.xml")
        special.set_properties({"yarn.nodemanager.resource-type.testres": 1}, "node-resources.xml")
        rm.start()
        plain.start()

        assert "InvalidResourceRequestException" in start_pi(cluster, types, option).communicate(timeout=90)[0]

        assert "testres: 0 of 1, not yet rm1: gpu-02 is not registered" in safe_mode(
            cluster, "restart", threshold="testres=1"
        )
        until(lambda: "testres=1" in log(rm), "the loan", cluster)
        job = start_pi(cluster, types, option)
        until(lambda: cluster.get("apps?states=ACCEPTED")["apps"], "the job to be accepted", cluster)
        assert ("parked jobs: 1" in safe_mode(cluster, "get"), plain.at_rm().containers) == (True, 0)

        special.start()
        output = job.communicate(timeout=180)[0]
        assert "Estimated value of Pi" in output, output


@pytest.mark.parametrize(
    ("scheduler", "version"),
    [
        ("capacity", "3.4.2"),
        pytest.param("fair", "3.4.2", marks=pytest.mark.long),
        pytest.param("fair", "3.1.1", marks=pytest.mark.matrix),
        pytest.param("fair", "3.2.4", marks=pytest.mark.matrix),
        pytest.param("capacity", "3.3.6", marks=pytest.mark.matrix),
        pytest.param("capacity", "3.5.0", marks=pytest.mark.matrix),
    ],
)
def test_after_a_crash_no_gpu_job_is_rejected(scheduler, version):
    require_root("for systemd")
    with running(CPU_NODE, Node(gpus=2), scheduler=scheduler, version=version, rm_recovery=True) as cluster:
        rm, (cpu, gpu) = cluster.hosts["rm1"], cluster.nodemanagers
        rm.write(f"etc/systemd/system/{rm.unit}.d/again.conf", "[Service]\nRestart=on-failure\n")
        safe_mode(cluster, "arm", threshold={"gpus": "100%", "memory": "16 GiB"}, safe_mode_startup_wait=10)
        old = cluster.submit(gpus=0, on=cpu, containers=0).wait_running()
        files = hadoop_files(rm)
        gpu.stop()

        rm.kill()
        try:
            jobs = cluster.submit_each_second(16, gpus=0, containers=0, master_gpus=1, seconds=1)
        except SubmissionRejected as error:
            pytest.fail(f"{error}\n{log(rm)}")
        assert ({job.state() for job in jobs}, cpu.at_rm().gpus) == ({"ACCEPTED"}, 2)

        gpu.start()
        began = time.monotonic()
        until(lambda: gpu.at_rm().used_gpus, "a parked job's container", cluster)
        print(f"\nfrom the threshold to the first container: {time.monotonic() - began:.1f} s")
        assert [job.wait(240) for job in jobs] == ["SUCCEEDED"] * 16
        assert {container.host for container in jobs[0].masters()} == {gpu}
        assert (old.master().is_alive(), old.release().wait()) == (True, "SUCCEEDED")
        assert (total(cluster, cpu), hadoop_files(rm), is_out(rm)) == (CPU_SIZE, files, True)


@pytest.mark.long
class TestWithoutItsGpuNode:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with running(CPU_NODE, Node(gpus=0, name="cpu-02"), Node(start=False), systemd=False) as cluster:
            cluster.rm = cluster.hosts["rm1"]
            cluster.rm.set_properties({LIMIT: 7}, "capacity-scheduler.xml")
            cluster.rm.rmadmin("-refreshQueues")
            yield cluster

    @pytest.fixture(autouse=True)
    def leaves_nothing_behind(self, cluster):
        before = hadoop_files(cluster.rm)
        # The tests wait for lines that an earlier one has written too.
        (cluster.rm.state_dir / "safe-mode.log").unlink(missing_ok=True)
        yield
        assert (hadoop_files(cluster.rm), limit_in_force(cluster), self.lent(cluster)) == (before, 7, 0), log(
            cluster.rm
        )

    @staticmethod
    def lent(cluster):
        return sum(node.gpus for node in cluster.nodes_at_rm().values() if node.is_live)

    def test_bad_input_is_refused_before_any_change(self, cluster):
        assert "did you mean yarn.io/gpu?" in safe_mode(cluster, "enter", status=2, threshold={"yarn.io/gpus": 3})
        assert not cluster.rm.state_dir.exists()
        pid = cluster.rm.pid
        assert "rmadmin" in safe_mode(cluster, "restart", status=2, threshold="gpus=1", yarn_command="false")
        path = cluster.rm.conf_dir / "capacity-scheduler.xml"
        path.chmod(0o444)
        assert "read-only" in safe_mode(cluster, "restart", "--check", status=2, threshold="gpus=1")
        path.chmod(0o644)
        assert cluster.rm.pid == pid

    def test_a_release_that_a_broken_queue_edit_blocks_is_an_error_until_that_is_mended(self, cluster):
        path = cluster.rm.conf_dir / "capacity-scheduler.xml"
        safe_mode(cluster, "enter", timeout=5)
        path.write_text(path.read_text().replace("<value>100<", "<value>90.0<"))
        until(lambda: "-refreshQueues failed" in log(cluster.rm), "the trouble", cluster)

        assert "safe-mode-stuck" in rules(cluster, "error")
        assert "0.9" in safe_mode(cluster, "get", status=2)
        path.write_text(path.read_text().replace("<value>90.0<", "<value>100<"))
        until(lambda: is_out(cluster.rm), "the release", cluster)

    def test_with_the_controller_killed_the_timeout_releases(self, cluster):
        run = start_playing(cluster, "safe_mode", safe_mode="enter", safe_mode_threshold="gpus=3", safe_mode_timeout=12)
        until(lambda: "entered" in log(cluster.rm), "the hold", cluster)
        os.killpg(run.pid, signal.SIGKILL)
        finish(run)
        cluster.server.drop_connections()
        until(lambda: self.lent(cluster) == 4, "the loan", cluster)
        job = cluster.submit(gpus=0, containers=0, seconds=1)

        assert (job.wait(), "the timeout of 12 s has passed" in log(cluster.rm)) == ("SUCCEEDED", True)

    def test_the_loan_moves_when_its_node_goes_and_queue_edits_stay(self, cluster):
        rm, (first, second, _) = cluster.rm, cluster.nodemanagers
        play_honestly(cluster, "safe_mode", safe_mode="enter", safe_mode_threshold={"gpus": 5})
        until(lambda: first.at_rm().gpus == 4, "the loan", cluster)
        assert "yarn.io/gpu: 0 of 5, can never be reached" in safe_mode(cluster, "wait", status=2, timeout=1)
        assert "safe mode has enlarged it" in play(cluster, "drain", status=2, target="cpu-01")
        assert "safe-mode-on" in rules(cluster, "warning")
        path = rm.conf_dir / "capacity-scheduler.xml"
        path.write_text(path.read_text().replace("<configuration>", "<configuration><!-- edited -->"))

        rm.exclude_file.write_text(first.address)
        rm.rmadmin("-refreshNodes")
        until(lambda: second.at_rm().gpus == 4, "the loan to move", cluster)
        play_honestly(cluster, "safe_mode", safe_mode="leave")

        assert "<!-- edited -->" in path.read_text()
        path.write_text(path.read_text().replace("<!-- edited -->", ""))

    def test_nothing_is_lent_under_a_job_from_before_the_hold(self, cluster):
        job = cluster.submit(gpus=0, containers=0).wait_running()

        assert "Not protected" in safe_mode(cluster, "enter", threshold="gpus=1")
        until(lambda: "nothing is lent" in log(cluster.rm), "the guard's word", cluster)
        assert self.lent(cluster) == 0
        job.release().wait()
        until(lambda: self.lent(cluster) == 4, "the loan", cluster)
        safe_mode(cluster, "leave")

    def test_a_slice_whose_plan_another_has_just_carried_out_does_nothing(self, cluster):
        directory = cluster.rm.state_dir

        def repeat(*arguments):
            before = (directory / "safe-mode-state.json").read_text(), log(cluster.rm)
            subprocess.run([sys.executable, directory / "bin/guard.pyz", directory, *arguments], check=True)
            assert ((directory / "safe-mode-state.json").read_text(), log(cluster.rm)) == before

        safe_mode(cluster, "enter", threshold="gpus=1")
        until(lambda: "lent yarn.io/gpu" in log(cluster.rm), "the loan", cluster)
        repeat("begin", json.dumps({"cause": "enter", "threshold": [], "timeout": 60}))
        safe_mode(cluster, "leave")
        repeat("leave", "another slice has left it")

    @pytest.mark.parametrize("moment", ["before", "after"])
    @pytest.mark.parametrize("call", [1, 2, 3, 4], ids=["hold", "lend", "take-back", "release"])
    def test_a_guard_killed_at_any_step_is_cleared_by_leave(self, cluster, call, moment):
        rm, place = cluster.rm, cluster.directory / f"{moment}-{call}"
        place.mkdir()
        place.chmod(0o777)
        pause = f"touch {place}/there; while [ ! -e {place}/killed ]; do sleep 0.1; done; exit 1"
        real = f'{rm.yarn_command} "$@"'
        steps = f"{real}; {pause}" if moment == "after" else pause
        script = f"#!/bin/sh\necho >>{place}/calls\n[ $(wc -l <{place}/calls) = {call} ] || exec {real}\n{steps}\n"
        slow = rm.write(place / "yarn", script, 0o755)
        run = start_playing(
            cluster,
            "safe_mode",
            safe_mode="enter",
            safe_mode_threshold="gpus=1",
            safe_mode_timeout=6,
            yarn_command=str(slow),
        )
        until((place / "there").exists, "that step", cluster)
        kill_guard(rm)
        (place / "killed").touch()
        finish(run)

        if call == 2:
            assert "safe-mode-abandoned" in rules(cluster, "error")
        safe_mode(cluster, "leave")
        assert is_out(rm)


@pytest.mark.long
def test_a_mutable_store_gets_its_limit_back_and_cannot_be_armed():
    store = {"yarn.scheduler.configuration.store.class": "memory"}
    with running(Node(), rm_properties=store, start=False, systemd=False) as cluster:
        cluster.hosts["rm1"].set_properties({LIMIT: 7}, "capacity-scheduler.xml")
        cluster.start()

        assert "only from a running ResourceManager" in safe_mode(cluster, "arm", status=2, threshold="gpus=1")
        safe_mode(cluster, "enter")
        job = cluster.submit(gpus=1, seconds=1)
        assert ("parked jobs: 1" in safe_mode(cluster, "get"), job.master()) == (True, None)
        safe_mode(cluster, "leave")

        assert (job.wait(), limit_in_force(cluster)) == ("SUCCEEDED", 7)
        assert "yarn.io/gpu: 4 of 4, met" in safe_mode(cluster, "wait", threshold="gpus=4")

"""Safe mode on real daemons, with two ResourceManagers."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.lab.operating import GPU, changed, play, play_honestly, running, total
from tests.lab.requirements import require_root
from tests.lab.safe_mode import (
    CPU_NODE,
    CPU_SIZE,
    LIMIT,
    guard_pid,
    hadoop_files,
    is_out,
    kill_guard,
    limit_in_force,
    log,
    log_of_last_stay,
    safe_mode,
    until,
)
from tests.lab.yarn import Node, wait_for
from tests.lab.yarn.installation import YARN_ACCOUNT
from tests.lab.yarn.settings import RM_WEB_PORT

pytestmark = [pytest.mark.lab, pytest.mark.long]


class TestFailoverByHand:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        require_root("for systemd")
        with running(CPU_NODE, Node(gpus=2), resourcemanagers=2, rm_recovery=True) as cluster:
            yield cluster

    def test_after_a_failover_the_other_guard_takes_back_a_loan_whose_guard_is_gone(self, cluster):
        (first, second), (cpu, gpu) = cluster.resourcemanagers, cluster.nodemanagers
        files = hadoop_files(first, second)
        safe_mode(cluster, "enter", threshold={"container": {"gpus": 4}})
        until(lambda: cpu.at_rm().gpus == 4, "the loan", cluster)
        job = cluster.submit(gpus=0, containers=0, master_gpus=1, seconds=1)
        kill_guard(first)

        cluster.fail_over()
        until(lambda: len(cluster.nodes_at_rm()) == 2, "the nodes", cluster)
        output = safe_mode(cluster, "get", status=2)
        assert ("guard has stopped running" in output, job.state(), cpu.at_rm().gpus, is_out(second)) == (
            True,
            "ACCEPTED",
            4,
            False,
        )
        leave_without(first, cluster)
        assert (total(cluster, cpu), job.wait(), job.master().host) == (CPU_SIZE, "SUCCEEDED", gpu)

        safe_mode(cluster, "leave")
        assert (hadoop_files(first, second), is_out(first), is_out(second)) == (files, True, True)

    def test_after_a_failover_with_both_guards_alive_the_loan_stays(self, cluster):
        cpu, old = cluster.nodemanagers[0], cluster.active_rm()
        safe_mode(cluster, "enter", threshold={"container": {"gpus": 4}})
        try:
            until(lambda: cpu.at_rm().gpus == 4, "the loan", cluster)
            new = cluster.fail_over()
            until(lambda: " lent " in log_of_last_stay(new), "the other guard's loan", cluster)

            # For several times as long as a guard needs to take a loan back.
            sizes = set()
            for _ in range(30):
                # If the GPU node registers first, it becomes the new lender.
                sizes.add(max(node.gpus for node in cluster.nodes_at_rm().values()))
                time.sleep(0.5)
            assert (sizes, log_of_last_stay(old).count("took the loan back")) == ({4}, 1), log(old) + log(new)
        finally:
            safe_mode(cluster, "leave")
        assert (total(cluster, cpu), is_out(old), is_out(new)) == (CPU_SIZE, True, True)
        assert log_of_last_stay(old).count("took the loan back") == 1

    def test_armed_a_restarted_standby_holds_nothing_at_a_later_failover(self, cluster):
        standby = next(rm for rm in cluster.resourcemanagers if rm is not cluster.active_rm())
        play_honestly(cluster, "safe_mode", safe_mode="arm", safe_mode_threshold="gpus: 2", safe_mode_startup_wait=3)
        files = hadoop_files(standby)

        standby.restart()
        assert hadoop_files(standby) == files
        cluster.fail_over()
        until(lambda: len(cluster.nodes_at_rm()) == 2, "the nodes", cluster)

        assert cluster.submit(gpus=1, seconds=1).wait() == "SUCCEEDED"

    def test_armed_nothing_takes_the_cluster_below_the_threshold(self, cluster):
        assert "below safe mode's threshold of 2" in play(cluster, "fence", status=2, target="gpu-02", gpus=0)

    def test_when_both_start_the_one_that_stays_on_standby_drops_its_hold(self, cluster):
        for rm in cluster.resourcemanagers:
            rm.stop()
        cluster.start()

        until(lambda: all(map(is_out, cluster.resourcemanagers)), "both guards to end", cluster)
        assert "is on standby, and another is active" in log(cluster.hosts["rm2"])
        assert "the threshold is met" in log(cluster.hosts["rm1"]).rpartition("the start hook")[2]

    def test_configure_restarts_them_under_safe_mode(self, cluster):
        play(cluster, "configure", "--limit", "cpu-01", rm_properties={"site.marker": "1"})

        until(lambda: all(map(is_out, cluster.resourcemanagers)), "both guards to end", cluster)
        assert all("the threshold is met" in log(rm).partition("by configure")[2] for rm in cluster.resourcemanagers)

    def test_a_failing_hook_does_not_keep_it_from_starting_and_disarming_removes_it(self, cluster):
        rm = cluster.hosts["rm2"]
        (rm.state_dir / "bin/guard.pyz").write_text("broken")

        assert rm.restart().ha_state() == "STANDBY"
        safe_mode(cluster, "disarm")
        assert not list((rm.root / "etc/systemd").rglob("gpufleet-safe-mode*"))
        assert not changed(safe_mode(cluster, "disarm"))


def test_a_standby_that_leaves_first_does_not_record_the_loan_as_the_lenders_size():
    with running(CPU_NODE, Node(start=False), resourcemanagers=2, systemd=False) as cluster:
        (active, standby), (cpu, gpu) = cluster.resourcemanagers, cluster.nodemanagers
        safe_mode(cluster, "enter", threshold="gpus=4")
        until(lambda: " lent " in log(active), "the loan", cluster)
        kill_guard(active)

        gpu.start()
        until(lambda: is_out(standby), "the standby's guard to leave", cluster)

        known = json.loads((standby.state_dir / "fleet.json").read_text())["nodes"]
        assert [cpu.at_rm().gpus, *(known[host.address]["size"][GPU] for host in (cpu, gpu))] == [4, 0, 4]
        safe_mode(cluster, "leave")
        assert total(cluster, cpu) == CPU_SIZE


def test_a_standby_does_not_count_the_loan_of_a_lender_whose_size_it_never_knew():
    nodes = Node(gpus=0, name="cpu-01", start=False), Node(start=False)
    with running(*nodes, resourcemanagers=2, systemd=False) as cluster:
        (active, standby), (cpu, gpu) = cluster.resourcemanagers, cluster.nodemanagers
        with unreachable(cpu, cluster):
            safe_mode(cluster, "enter", threshold="gpus=4")
        cpu.start()
        await_loan_from(active, cluster)

        until(lambda: "does not count" in log(standby) or is_out(standby), "the standby's guard to see it", cluster)
        assert (is_out(standby), "4 of 4" in safe_mode(cluster, "get")) == (False, False), log(standby)

        gpu.start()
        until(lambda: is_out(active) and is_out(standby), "both guards to end", cluster)
        assert recorded_gpus(standby) == 4


def test_a_guard_that_is_started_anew_after_a_failover_does_not_count_that_loan_either():
    nodes = Node(gpus=0, name="cpu-01", start=False), Node(start=False)
    with running(*nodes, resourcemanagers=2, rm_recovery=True, systemd=False) as cluster:
        (old, new), (cpu, gpu) = cluster.resourcemanagers, cluster.nodemanagers
        with unreachable(cpu, cluster):
            safe_mode(cluster, "enter", threshold="gpus=4")
        cpu.start()
        await_loan_from(old, cluster)
        until(lambda: "does not count" in log(new), "the standby's guard to see it", cluster)
        kill_guard(old)
        kill_guard(new)
        cluster.fail_over()
        until(lambda: (node := cpu.at_rm()) and node.gpus == 4, "the lender to bring its loan along", cluster)

        # As systemd does when it finds the guard killed.
        new.run(sys.executable, "-I", "-S", new.state_dir / "bin/guard.pyz", new.state_dir, "hook")

        until(lambda: log(new).count("does not count") == 2 or is_out(new), "the new guard to see it", cluster)
        assert (is_out(new), limit_in_force(cluster)) == (False, 0), log(new)
        gpu.start()
        until(lambda: is_out(new), "the new guard to end", cluster)
        assert recorded_gpus(new) == 4


def test_the_active_one_counts_a_new_node_whose_real_size_looks_like_a_loan():
    odd = Node(start=False, properties={"yarn.nodemanager.resource.memory-mb": CPU_SIZE[0] + 1})
    with running(CPU_NODE, odd, resourcemanagers=2, systemd=False) as cluster:
        gpu = cluster.nodemanagers[1]
        with unreachable(gpu, cluster):
            safe_mode(cluster, "enter", threshold="gpus=4")
        new = await_loan_from(cluster.fail_over(), cluster)

        gpu.start()

        until(lambda: is_out(new), "the active one's guard to end", cluster)
        assert ("the threshold is met" in log(new), total(cluster, gpu)[0]) == (True, CPU_SIZE[0] + 1)


def test_a_resourcemanager_that_stalls_does_not_prolong_the_wait_for_a_lender():
    with running(CPU_NODE, Node(start=False), systemd=False) as cluster:
        (rm,), (cpu, gpu) = cluster.resourcemanagers, cluster.nodemanagers
        safe_mode(cluster, "enter", threshold="gpus=4")
        await_loan_from(rm, cluster)
        with frozen(cpu):
            rm.restart()
            gpu.start()
            until(lambda: "the threshold is met" in log(rm), "the threshold", cluster)
            # Each stall outlasts the guard's request, and they are closer together than its wait of 45 s.
            for _ in range(3):
                with frozen(rm):
                    time.sleep(12)
                time.sleep(10)

            assert limit_in_force(cluster) > 0, log(rm)


@pytest.fixture
def rm_properties():
    return {}


@pytest.fixture
def parked(store, rm_properties):
    """Two ResourceManagers with automatic failover, in safe mode, and a job that only the absent GPU node can run."""
    properties = {"yarn.scheduler.configuration.store.class": store, **rm_properties}
    pair = {"resourcemanagers": 2, "zookeeper": True, "rm_recovery": True, "rm_properties": properties}
    with running(CPU_NODE, Node(start=False), start=False, systemd=False, **pair) as cluster:
        for rm in cluster.resourcemanagers:
            rm.set_properties({LIMIT: 7}, "capacity-scheduler.xml")
        cluster.start()
        safe_mode(cluster, "enter", threshold="gpus=4")
        await_loan_from(cluster.active_rm(), cluster)
        cluster.job = cluster.submit(gpus=0, containers=0, master_gpus=4, seconds=1)
        yield cluster


def recorded_gpus(rm):
    known = json.loads((rm.state_dir / "fleet.json").read_text())["nodes"]
    return sum((node["size"] or {}).get(GPU, 0) for node in known.values())


def await_loan_from(rm, cluster):
    until(lambda: " lent " in log_of_last_stay(rm), f"the loan from {rm.name}", cluster)
    # Hadoop allocates nothing in its start-up wait, which would hide a loan that outlasts the hold.
    time.sleep(2)
    return rm


@contextmanager
def unreachable(host, cluster):
    host.variables["ansible_port"] = 1
    cluster.write_inventory()
    yield
    del host.variables["ansible_port"]
    cluster.write_inventory()


def frozen(host):
    return stopped_process(host.pid)


def frozen_guard(rm):
    return stopped_process(guard_pid(rm))


@contextmanager
def stopped_process(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def leave_without(rm, cluster):
    with unreachable(rm, cluster):
        return safe_mode(cluster, "leave", status=2)


def assert_the_job_runs_once_on_the_gpu_node(cluster):
    cpu, gpu = cluster.nodemanagers
    if gpu.pid is None:
        gpu.start()
    until(lambda: all(map(is_out, cluster.resourcemanagers)), "both guards to end", cluster, 150)
    logs = "\n".join(map(log, cluster.resourcemanagers))
    assert (total(cluster, cpu), limit_in_force(cluster)) == (CPU_SIZE, 7), logs
    assert cluster.job.wait() == "SUCCEEDED", logs
    attempts = cluster.get(f"apps/{cluster.job.id}/appattempts")["appAttempts"]["appAttempt"]
    assert [attempt["nodeId"] for attempt in attempts] == [gpu.at_rm().id], logs


@pytest.mark.parametrize("store", ["file", "zk"])
def test_the_active_one_stays_down_and_its_guard_lives(parked):
    old = parked.active_rm().stop()
    await_loan_from(wait_for(parked.active_rm, "an election"), parked)

    assert parked.job.state() == "ACCEPTED"
    assert_the_job_runs_once_on_the_gpu_node(parked)
    assert log(old).count("took the loan back") == 1


@pytest.mark.parametrize("store", ["file", "zk"])
def test_leave_after_a_failover_starts_no_job_on_the_lender(parked):
    new = await_loan_from(parked.fail_over(), parked)

    safe_mode(parked, "leave")

    assert (log(new).count(" lent "), all(map(is_out, parked.resourcemanagers))) == (1, True), log(new)
    assert_the_job_runs_once_on_the_gpu_node(parked)


@pytest.mark.parametrize("store", ["file", "zk"])
def test_after_a_crash_of_the_active_ones_host_a_lender_that_registers_last_is_waited_for(parked):
    old, (cpu, gpu) = parked.active_rm(), parked.nodemanagers
    with frozen(cpu):
        kill_guard(old)
        old.stop()
        new = wait_for(parked.active_rm, "an election")
        gpu.start()
        until(lambda: "the threshold is met" in log(new), "the threshold", parked)
        time.sleep(5)

    until(lambda: is_out(new) and cpu.at_rm(), "the guard to end", parked)
    assert (total(parked, cpu), limit_in_force(parked), parked.job.wait()) == (CPU_SIZE, 7, "SUCCEEDED"), log(new)


@pytest.mark.parametrize("store", ["file", "zk"])
def test_the_lender_is_waited_for_after_a_long_outage_in_which_the_operator_has_left(parked):
    old, (cpu, gpu) = parked.active_rm(), parked.nodemanagers
    (new,) = set(parked.resourcemanagers) - {old}
    with frozen(cpu):
        kill_guard(old)
        new.stop()
        old.stop()
        assert "the guard has to keep trying" in leave_without(old, parked)
        # Longer than a guard waits for a lender.
        time.sleep(46)
        new.start()
        gpu.start()
        time.sleep(10)
        assert limit_in_force(parked) == 0, log(new)

    until(lambda: is_out(new) and cpu.at_rm(), "the guard to end", parked)
    assert (total(parked, cpu), limit_in_force(parked), parked.job.wait()) == (CPU_SIZE, 7, "SUCCEEDED"), log(new)
    assert not (new.state_dir / "safe-mode-peers-loans.json").exists()


@pytest.mark.parametrize("store", ["file"])
def test_a_guard_that_takes_over_with_a_full_disk_still_leaves_at_the_threshold(parked):
    old, (cpu, gpu) = parked.active_rm(), parked.nodemanagers
    (new,) = set(parked.resourcemanagers) - {old}
    (new.state_dir / "safe-mode-state.json.new").symlink_to("/dev/full")
    kill_guard(old)
    old.stop()
    until(lambda: "No space left" in log(new), "the guard to meet the full disk", parked)
    # The episode's record could not take the loan, so a later guard needs this file.
    assert cpu.address in (new.state_dir / "safe-mode-peers-loans.json").read_text()

    gpu.start()

    until(lambda: limit_in_force(parked) == 7, "the hold to be lifted", parked)
    assert (total(parked, cpu), parked.job.wait()) == (CPU_SIZE, "SUCCEEDED"), log(new)


@pytest.mark.parametrize("store", ["file"])
def test_a_standby_that_enters_late_does_not_take_the_loan_for_real_gpus(parked):
    active = parked.active_rm()
    leave_without(active, parked)

    assert "it takes the threshold of" in safe_mode(parked, "enter", threshold={"container": {"gpus": 6}})
    new = await_loan_from(parked.fail_over(), parked)

    cpu = parked.nodemanagers[0]
    known = json.loads((new.state_dir / "fleet.json").read_text())["nodes"]
    assert (known[cpu.address]["size"][GPU], cpu.at_rm().gpus, parked.job.state()) == (0, 4, "ACCEPTED")
    assert_the_job_runs_once_on_the_gpu_node(parked)


@pytest.mark.parametrize("store", ["zk"])
class TestSharedStore:
    def test_a_standby_lifts_the_hold_if_the_active_ones_guard_is_dead(self, parked):
        new = await_loan_from(parked.fail_over(), parked)
        (old,), (cpu, gpu) = set(parked.resourcemanagers) - {new}, parked.nodemanagers
        kill_guard(new)

        gpu.start()
        until(lambda: is_out(old), "the standby's guard to end", parked, 150)

        assert (total(parked, cpu), limit_in_force(parked)) == (CPU_SIZE, 7)
        safe_mode(parked, "leave")
        assert_the_job_runs_once_on_the_gpu_node(parked)

    @pytest.mark.parametrize("rm_properties", [{"yarn.nm.liveness-monitor.expiry-interval-ms": 15000}])
    def test_a_standby_that_has_lifted_the_hold_watches_for_a_lost_lender(self, parked):
        active, (cpu, gpu) = parked.active_rm(), parked.nodemanagers
        (standby,) = set(parked.resourcemanagers) - {active}
        kill_guard(active)
        with frozen(cpu):
            gpu.start()
            until(lambda: limit_in_force(parked) == 7, "the hold to be lifted", parked, 150)
            assert (cpu.at_rm().state, parked.job.wait()) == ("LOST", "SUCCEEDED")

        until(lambda: is_out(standby) and cpu.at_rm().state == "RUNNING", "the lender's return", parked)
        assert total(parked, cpu) == CPU_SIZE, log(standby)

    def test_a_leave_that_misses_the_active_one_keeps_the_hold_for_a_later_one(self, parked):
        old, new = parked.active_rm(), await_loan_from(parked.fail_over(), parked)

        assert "jobs are still parked" in leave_without(new, parked)
        time.sleep(5)

        seen = (is_out(old), limit_in_force(parked), parked.nodemanagers[0].at_rm().gpus, parked.job.state())
        assert seen == (False, 0, 4, "ACCEPTED"), log(old) + log(new)
        # Once at the failover, and once to learn whether the other guard lives.
        assert log(old).count("took the loan back") == 2
        safe_mode(parked, "enter", threshold="gpus=4")
        await_loan_from(parked.fail_over(), parked)
        assert_the_job_runs_once_on_the_gpu_node(parked)

    # With so long a session, the stall causes no failover.
    @pytest.mark.parametrize("rm_properties", [{"hadoop.zk.timeout-ms": 60000}])
    def test_a_standby_does_not_take_a_stall_of_the_active_one_for_the_death_of_its_guard(self, parked):
        active = parked.active_rm()
        (standby,) = set(parked.resourcemanagers) - {active}
        with ThreadPoolExecutor() as pool, frozen_guard(active):
            leaving = pool.submit(leave_without, active, parked)
            until(lambda: "took the loan back" in log(standby), "the standby to try the other guard", parked)
            time.sleep(2)
            with frozen(active):
                # Longer than the standby waits for the loan to come back.
                time.sleep(32)
            time.sleep(4)
            assert (parked.active_rm(), limit_in_force(parked)) == (active, 0), log(standby)

        assert ("jobs are still parked" in leaving.result(), parked.job.state()) == (True, "ACCEPTED")

    def test_a_leave_that_reaches_only_the_standby_does_what_a_dead_guard_cannot(self, parked):
        active = parked.active_rm()
        kill_guard(active)

        leave_without(active, parked)

        assert (total(parked, parked.nodemanagers[0]), limit_in_force(parked)) == (CPU_SIZE, 7)

    def test_the_record_of_a_dead_guard_does_not_undo_a_later_change_of_the_limit(self, parked):
        (standby,) = set(parked.resourcemanagers) - {parked.active_rm()}
        kill_guard(standby)
        leave_without(standby, parked)
        rm = parked.active_rm()
        body = json.dumps({"global-updates": {"entry": [{"key": LIMIT, "value": "20"}]}})
        url = f"http://{rm.address}:{RM_WEB_PORT}/ws/v1/cluster/scheduler-conf?user.name={YARN_ACCOUNT.pw_name}"
        rm.run("curl", "--fail", "--noproxy", "*", "-XPUT", "-HContent-Type: application/json", "-d", body, url)

        safe_mode(parked, "enter")
        assert limit_in_force(parked) == 0
        parked.fail_over()
        safe_mode(parked, "leave")

        assert (limit_in_force(parked), "gpufleet.safe-mode" in str(parked.get("scheduler-conf"))) == (20, False)

    def test_a_restart_of_both_keeps_the_job_parked(self, parked):
        safe_mode(parked, "restart", threshold="gpus=4")
        until(lambda: parked.nodemanagers[0].at_rm().gpus == 4, "the loan", parked)

        assert (parked.job.state(), limit_in_force(parked)) == ("ACCEPTED", 0)
        assert_the_job_runs_once_on_the_gpu_node(parked)


@pytest.mark.parametrize(("kind", "keeps_hold"), [("memory", False), ("leveldb", True)])
def test_the_warning_about_a_store_that_is_not_shared_is_true(kind, keeps_hold):
    store = {"yarn.scheduler.configuration.store.class": kind}
    with running(CPU_NODE, resourcemanagers=2, rm_properties=store, systemd=False) as cluster:
        output = safe_mode(cluster, "enter")
        assert (f"a {kind} store of its own" in output, "parks every job" in output) == (True, keeps_hold)

        new = cluster.fail_over()
        until(lambda: is_out(new), "safe mode to end", cluster)
        assert limit_in_force(cluster) > 0
        cluster.fail_over()
        assert (limit_in_force(cluster) == 0) is keeps_hold

        safe_mode(cluster, "enter")
        safe_mode(cluster, "leave")
        assert limit_in_force(cluster) > 0

"""What has a fault does not come back into service, and no mark is lost, on real daemons."""

import json
import shutil

import pytest

from tests.lab import local
from tests.lab.clock import stepped_date
from tests.lab.controller import failed_hosts
from tests.lab.demo import IMPATIENT
from tests.lab.driver import Reply, replies
from tests.lab.gpus import DRIVER_VERSION, ECC_FAULT
from tests.lab.hadoop_files import DEVICES
from tests.lab.operating import changed, ledger, play, rules, running, start_anew, state
from tests.lab.requirements import require_root
from tests.lab.yarn import Node, wait_for

pytestmark = [pytest.mark.lab, pytest.mark.long]


@pytest.fixture(scope="module")
def lab():
    require_root("for real cgroups")
    with running(Node(), Node()) as cluster:
        yield cluster


@pytest.fixture
def cluster(lab):
    yield lab
    start_anew(lab)


def heal(cluster, **variables):
    return play(cluster, "heal", **IMPATIENT | variables)


def drain(cluster):
    play(cluster, "drain", target="gpu-01", drain_wait=60)
    wait_for(lambda: cluster.node.pid is None, "the drained NodeManager to exit")


def restore(cluster, *arguments, **variables):
    return play(cluster, "restore", *arguments, target="gpu-01", **variables)


def fences_in_ledger(cluster):
    return ledger(cluster.hosts["rm1"])["nodes"][cluster.node.address].get("marks", {}).get("fences", {})


def test_a_drained_node_stays_out_for_each_fault_until_it_is_mended(cluster):
    node = cluster.node
    drain(cluster)

    for driver_fault, values, cause in [
        ("mismatch", {}, "version mismatch"),
        ("not-loaded", {}, "driver is not loaded"),
        (None, ECC_FAULT, "GPU 1 (0000:27:00.0)"),
    ]:
        node.driver_fault, node.gpus[1].values = driver_fault, values
        node.apply()
        assert cause in restore(cluster, "--check", status=2)
        output = restore(cluster, status=2)
        assert ("It stays out of service" in output, cause in output) == (True, True), output
        assert (failed_hosts(cluster.output), node.pid, node.at_rm().state) == (["gpu-01"], None, "DECOMMISSIONED")

    play(cluster, "fence", target="gpu-01", gpus=1)
    assert "stays fenced" in restore(cluster)
    assert (node.at_rm().state, node.at_rm().gpus) == ("RUNNING", 3)


def test_a_node_returns_with_the_expected_driver_only(cluster):
    drain(cluster)
    cluster.node.change_driver("580.65.06")
    assert "version mismatch" in restore(cluster, status=2, expected_driver="580")
    cluster.node.reboot(start=False)

    assert "the driver is 580.65.06" in restore(cluster, status=2, expected_driver=DRIVER_VERSION)
    restore(cluster, expected_driver="580")

    assert cluster.submit(gpus=4, on=cluster.node, seconds=1).wait() == "SUCCEEDED"


def test_heals_fence_outlasts_a_reimage(cluster):
    node, card = cluster.node, cluster.node.gpus[2]
    node.log_xid(2, 64, "Row Remapper Error")
    heal(cluster)
    node.reimage()
    assert (node.at_rm().gpus, rules(cluster, "error")) == (4, ["record-lost"])

    for _ in range(3):
        assert "All is well" not in heal(cluster)

    memory = ledger(cluster.hosts["rm1"])["nodes"][node.address]["memory"]
    assert (node.at_rm().gpus, list(memory["faults"]), rules(cluster, "error")) == (3, [card.uuid], [])
    job = cluster.submit(gpus=3, on=node).wait_running()
    assert job.containers()[0].minors == (0, 1, 3)


@pytest.mark.parametrize("playbook", ["heal", "configure"])
def test_an_operators_fence_outlasts_the_state_directory(cluster, playbook):
    node, card = cluster.node, cluster.node.gpus[1]
    play(cluster, "fence", target="gpu-01", gpus=1, reason="noisy fan")
    shutil.rmtree(node.state_dir)
    found = local.rules_of(cluster.controller.audit(cluster.inventory)[1]["hosts"]["gpu-01"])
    assert ("record-lost" in found, "gpus-not-offered" in found) == (True, False)

    play(cluster, playbook, "--limit", "gpu-01", **IMPATIENT)

    on_host = json.loads((node.state_dir / "node.json").read_text())["marks"]["fences"]
    assert (on_host[card.uuid]["reason"], list(fences_in_ledger(cluster))) == ("noisy fan", [card.uuid])
    assert node.at_rm().gpus == 3
    restore(cluster)
    assert cluster.submit(gpus=4, on=node).wait_running().containers()[0].minors == (0, 1, 2, 3)


def test_heal_and_an_operator_each_keep_their_own_fence_on_one_gpu(cluster):
    node, card = cluster.node, cluster.node.gpus[1]
    card.values = ECC_FAULT
    node.apply()
    heal(cluster)

    assert "added your fence to heal's" in play(cluster, "fence", target="gpu-01", gpus=1, reason="ticket 7")
    items = cluster.controller.audit(cluster.inventory)[1]["hosts"]["gpu-01"]["out_of_service"]
    assert [(item["owner"], item["gpu"]) for item in items] == [("operator", card.uuid), ("heal", card.uuid)]
    card.values = {}
    node.apply()
    planned = restore(cluster, "--check")
    assert ("(ticket 7)" in planned, "heal's fence on GPU 1" in planned) == (True, True), planned

    heal(cluster, heal_clean_sweeps=1)
    assert ("covers" in fences_in_ledger(cluster)[card.uuid], node.at_rm().gpus) == (False, 3)
    assert "lifted the fence on GPU 1 (ticket 7)" in restore(cluster)
    assert node.at_rm().gpus == 4


def test_a_resume_under_a_clock_that_is_ahead_leaves_the_breaker_on(cluster):
    rm = cluster.hosts["rm1"]

    def break_every_driver(fault):
        for host in cluster.nodemanagers:
            host.driver_fault = fault
            host.apply()

    break_every_driver("mismatch")
    heal(cluster, status=2)
    break_every_driver(None)
    date = rm.write(rm.bin / "date", stepped_date(86400), 0o755)
    try:
        play(cluster, "resume_heal")
    finally:
        date.unlink()
    heal(cluster)

    break_every_driver("mismatch")
    assert "2 of 2 GPU nodes went bad" in heal(cluster, status=2, max_unavailable="100%", heal_allow_last_gpu=True)
    assert [host.at_rm().gpus for host in cluster.nodemanagers] == [4, 4]


def test_a_deleted_ledger_ends_no_pause_and_frees_no_budget(cluster):
    path = cluster.hosts["rm1"].state_dir / "ledger.json"
    play(cluster, "fence", target="gpu-01", gpus=0, max_unavailable=1)
    play(cluster, "pause_heal", reason="upgrade")
    path.unlink()

    output = play(cluster, "fence", "--limit", "gpu-02", status=2, target="gpu-02", gpus=0, max_unavailable=1)
    assert ("over the budget of 1" in output, "its backup is used" in output) == (True, True)
    assert "ledger-missing" in rules(cluster, "warning")
    assert ("paused: since" in heal(cluster), path.exists()) == (True, True)

    for copy in path.parent.glob("ledger.json*"):
        copy.unlink()
    assert "ledger-behind" in rules(cluster, "warning")


def test_end_holder_ends_the_holder_of_one_gpu_and_of_an_earlier_fence(cluster):
    node = cluster.node
    job = cluster.submit(gpus=1, containers=3, on=node).wait_running()
    first, second, third = sorted(job.containers(), key=lambda each: each.minors)
    assert "keeps running" in play(cluster, "fence", target="gpu-01", gpus=0)

    assert f"ended {second.id}" in play(cluster, "fence", target="gpu-01", gpus=1, end_holder=True)
    assert [each.is_alive() for each in (first, second, third)] == [True, False, True]
    assert f"ended {first.id}" in play(cluster, "fence", target="gpu-01", gpus=0, end_holder=True)

    assert ([each.is_alive() for each in (first, third)], node.at_rm().gpus) == ([False, True], 2)
    assert not changed(play(cluster, "fence", target="gpu-01", gpus=0, end_holder=True))


def test_configure_takes_the_gpus_of_one_broken_node_but_those_of_all_only_by_consent(cluster):
    for host in cluster.nodemanagers:
        host.change_driver("580.65.06")
    before = state(*cluster.hosts.values())

    for arguments in (["--check"], []):
        output = play(cluster, "configure", *arguments, status=2)
        assert ("from 8 to 0" in output, "version mismatch" in output) == (True, True)
    assert state(*cluster.hosts.values()) == before

    play(cluster, "configure", "--check", allow_gpu_loss=True)
    cluster.nodemanagers[1].reboot()
    play(cluster, "configure")
    assert [host.at_rm().gpus for host in cluster.nodemanagers] == [0, 4]


def test_a_canary_that_fails_is_rolled_back_and_tried_first_again(cluster):
    first, second = cluster.nodemanagers
    check = cluster.controller.directory / "check.yml"
    check.write_text("- ansible.builtin.raw: exit 3\n")
    site, untouched = (first.conf_dir / "yarn-site.xml").read_bytes(), state(second)
    job = cluster.submit(gpus=1, on=first).wait_running()
    variables = {"canary_tasks": "check.yml", "properties": {"site.marker": "1"}}

    for _ in range(2):
        assert "so its old settings are back" in play(cluster, "configure", status=2, **variables)
        assert ((first.conf_dir / "yarn-site.xml").read_bytes(), state(second)) == (site, untouched)
        assert (first.at_rm().gpus, job.containers()[0].is_alive()) == (4, True)

    check.write_text("- ansible.builtin.raw: exit 0\n  changed_when: false\n")
    play(cluster, "configure", **variables)
    assert all("site.marker" in (host.conf_dir / "yarn-site.xml").read_text() for host in (first, second))
    assert not changed(play(cluster, "configure", **variables)), cluster.output


def test_a_canarys_rollback_keeps_a_fence_and_undoes_a_reservation(cluster):
    first, second = cluster.nodemanagers
    play(cluster, "configure", "--limit", "gpu-01")
    job = cluster.submit(gpus=2, on=first).wait_running()
    play(cluster, "fence", target="gpu-01", gpus=0)
    job.release().wait()
    wait_for(lambda: not first.at_rm().containers, "an empty node")
    (cluster.controller.directory / "check.yml").write_text("- ansible.builtin.raw: exit 3\n")
    untouched = state(second)

    output = play(cluster, "configure", status=2, canary_tasks="check.yml", reserved_gpus=[3])

    assert "old settings are back" in output, cluster.output
    assert (first.at_rm().gpus, state(second)) == (3, untouched)
    assert not any(gpu["reserved"] for gpu in json.loads((first.state_dir / "node.json").read_text())["gpus"])
    assert cluster.submit(gpus=3, on=first).wait_running().containers()[0].minors == (1, 2, 3)


def test_a_failed_gpu_does_not_return_with_a_withdrawal_that_a_reimage_has_undone(cluster):
    node = cluster.node
    play(cluster, "fence", target="gpu-01", gpus="all")
    node.gpus[1].values = ECC_FAULT
    node.reimage()

    restore(cluster)

    assert cluster.submit(gpus=3, on=node).wait_running().containers()[0].minors == (0, 2, 3)
    assert node.at_rm().gpus == 3


def test_heal_puts_an_operators_unhealthy_mark_back_in_force(cluster):
    node = cluster.node
    play(cluster, "configure", "--limit", "gpu-01")
    play(cluster, "mark_unhealthy", target="gpu-01", reason="smoke")
    node.reimage()

    assert "its unhealthy mark is not in force" in play(cluster, "configure", "--limit", "gpu-01")
    heal(cluster)

    assert (node.at_rm().state, "smoke" in node.at_rm().health_report) == ("UNHEALTHY", True)


def test_only_force_returns_a_node_whose_executor_would_launch_nothing(cluster):
    drain(cluster)
    cfg = cluster.node.conf_dir / "container-executor.cfg"
    cluster.node.write(cfg, cfg.read_text().replace("min.user.id=1000", "min.user.id=70000"))

    assert ("min.user.id" in restore(cluster, status=2), cluster.node.pid) == (True, None)
    restore(cluster, force=True)

    assert cluster.node.at_rm().state == "RUNNING"


def test_configure_does_not_take_the_gpus_of_nodes_whose_nvidia_smi_cannot_be_read(cluster):
    for host in cluster.nodemanagers:
        host.set_properties({DEVICES: "auto"}).restart()
        host.replies = dict.fromkeys(replies(host.gpus, ""), Reply("Failed to initialize NVML: Unknown Error\n", 255))
        host.apply()
    before = state(*cluster.nodemanagers)

    assert "gpufleet_allow_gpu_loss" in play(cluster, "configure", status=2)

    assert state(*cluster.nodemanagers) == before

"""Each change reaches the node that it is for, and the recap blames the host at fault."""

import json
import os
import re

import pytest

from tests.lab.controller import failed_hosts
from tests.lab.gpus import ECC_FAULT
from tests.lab.operating import finish, ledger, play, running, start_playing, state
from tests.lab.requirements import require_root
from tests.lab.yarn import Node, wait_for

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def cluster():
    require_root("for real cgroups")
    with running(Node(), Node()) as cluster:
        # The lab's SSH server tells hosts apart by the login, so this is to it what a templated address is to a fleet.
        for host in cluster.hosts.values():
            host.variables["ansible_user"] = "{{ inventory_hostname }}"
        cluster.write_inventory()
        yield cluster


@pytest.fixture
def second_fails_in_apply(cluster):
    """A plan passes, and the transaction then refuses a directory that others can write."""
    directory = cluster.nodemanagers[1].state_dir
    directory.mkdir(parents=True, exist_ok=True)
    directory.chmod(0o777)
    yield
    directory.chmod(0o755)


def offered(cluster):
    return [host.at_rm().gpus for host in cluster.nodemanagers]


def encoded_words(output):
    return re.findall(r"[A-Za-z0-9+/]{60,}", output)


def set_readings(host, values):
    host.gpus[3].values = values
    host.apply()


def test_a_fence_says_what_it_will_do_what_it_did_and_the_command_that_undoes_it(cluster):
    output = play(cluster, "fence", target="gpu-01", gpus=3, reason="INC-4711")

    assert len(cluster.output.splitlines()) <= 40, cluster.output
    assert "gpu-01: will fence GPU 3, and restart the NodeManager" in output
    assert "gpu-01: fenced GPU 3, and restarted the NodeManager. 3 of 4 GPUs are on offer" in output
    # The other node still has four.
    assert "largest GPU request" not in output
    undone = cluster.controller.run("sh", "-c", re.search("To undo it: (.*)", cluster.output)[1]).stdout
    assert "gpu-01: lifted the fence on GPU 3 (INC-4711), and restarted the NodeManager. 4 of 4 GPUs" in undone
    assert offered(cluster) == [4, 4]


def test_a_fence_that_fails_on_the_second_host_is_booked_there(cluster, second_fails_in_apply):
    output = play(cluster, "fence", status=2, target="gpu-01,gpu-02", gpus=3, max_unavailable=8)

    assert (failed_hosts(output), offered(cluster)) == (["gpu-02"], [3, 4]), cluster.output
    assert (encoded_words(output), "ignoring" in output) == ([], False), cluster.output
    # It would have fallen to 3, had both fences worked.
    assert "largest GPU request" not in output
    play(cluster, "restore", target="gpu-01")


def test_a_target_that_refuses_is_blamed_and_no_other_is_changed(cluster):
    second = cluster.nodemanagers[1]
    before = state(*cluster.hosts.values())

    output = play(cluster, "fence", status=2, target="gpu-01,gpu-02", gpus=cluster.node.gpus[0].uuid)

    assert (failed_hosts(output), state(*cluster.hosts.values())) == ([second.name], before), cluster.output


def use_role(cluster, role, serial=0, **variables):
    """As a user's own play would."""
    tasks = [{"ansible.builtin.import_role": {"name": f"gpufleet.yarn.{role}"}}]
    playbook = cluster.controller.directory / "own.yml"
    playbook.write_text(
        json.dumps([{"hosts": "nodemanagers", "serial": serial, "gather_facts": False, "tasks": tasks}])
    )
    named = {f"gpufleet_{name}": value for name, value in variables.items()}
    process = cluster.controller.playbook(playbook, cluster.inventory, **named)
    assert process.returncode == 0, process.stdout
    return process.stdout


@pytest.mark.long
def test_under_serial_each_batch_is_a_run_of_its_own(cluster):
    use_role(cluster, "fence", serial=1, target="nodemanagers", gpus=3)
    assert offered(cluster) == [3, 3]

    use_role(cluster, "restore", target="nodemanagers")
    assert offered(cluster) == [4, 4]


@pytest.mark.long
def test_the_other_roles_work_in_a_users_own_play(cluster):
    assert "Heal: 2 hosts swept" in use_role(cluster, "heal")
    assert "Safe mode is OFF" in use_role(cluster, "safe_mode", safe_mode="get")
    play(cluster, "configure")
    assert "0 workers of 2 to change" in use_role(cluster, "configure")
    use_role(cluster, "mark_unhealthy", target="gpu-01")
    assert cluster.node.at_rm().state == "UNHEALTHY"
    play(cluster, "restore", target="gpu-01")


@pytest.mark.long
def test_a_drain_fails_if_someone_readmits_the_node_during_the_wait(cluster):
    manager, job = cluster.hosts["rm1"], cluster.submit(on=cluster.node).wait_running()
    process = start_playing(cluster, "drain", target="gpu-01", drain_wait=120)
    wait_for(lambda: b"waiting for" in os.pread(process.output.fileno(), 65536, 0), "the drain to wait")

    manager.write(manager.exclude_file, "")
    manager.rmadmin("-refreshNodes")
    output = finish(process)

    job.release().wait()
    assert (failed_hosts(output), "someone has readmitted it" in output) == (["gpu-01"], True), output
    assert "The drain has ended" not in output
    play(cluster, "restore", target="gpu-01")


@pytest.mark.long
def test_heals_steps_fail_where_the_ledger_cannot_be_written(cluster):
    in_the_way = cluster.hosts["rm1"].state_dir / "ledger.json.new"
    in_the_way.mkdir(parents=True)
    set_readings(cluster.node, ECC_FAULT)

    output = play(cluster, "heal", status=2, heal_enabled=True)

    in_the_way.rmdir()
    set_readings(cluster.node, {})
    report = json.loads((cluster.controller.report_dir / "heal.json").read_text())
    assert (failed_hosts(output), offered(cluster), report["acted"]) == (["rm1"], [4, 4], True)
    assert ["the ledger cannot be written" in step["error"] for step in report["steps"]] == [True]


def test_heal_fences_the_node_that_has_the_fault(cluster):
    first, second = cluster.nodemanagers
    set_readings(second, ECC_FAULT)
    untouched = state(first)

    play(cluster, "heal", heal_enabled=True)

    assert (offered(cluster), state(first)) == ([4, 3], untouched), cluster.output
    set_readings(second, {})
    play(cluster, "restore", target="gpu-02")


def test_a_node_refuses_a_change_that_was_planned_for_another(cluster):
    before = state(*cluster.nodemanagers)
    task = {"gpufleet.yarn.node_service": {"action": "fence", "gpus": "all", "plan_only": True}}
    order = cluster.controller.task(cluster.inventory, task, hosts="gpu-02")["gpu-02"]["order"]

    result = cluster.controller.task(
        cluster.inventory, {"gpufleet.yarn.node_service": {"order": order}}, hosts="gpu-01"
    )

    assert "this change was planned for" in result["gpu-01"]["msg"]
    assert state(*cluster.nodemanagers) == before


@pytest.mark.long
def test_a_failed_step_of_heal_is_booked_on_its_node(cluster, second_fails_in_apply):
    second = cluster.nodemanagers[1]
    set_readings(second, ECC_FAULT)

    output = play(cluster, "heal", status=2, heal_enabled=True)

    set_readings(second, {})
    assert (failed_hosts(output), encoded_words(output)) == (["gpu-02"], []), cluster.output
    assert ledger(cluster.hosts["rm1"])["nodes"][second.address]["memory"]["failures"]["sweeps"] == 1


@pytest.mark.long
def test_a_target_that_cannot_be_reached_is_refused_a_fence_and_can_be_drained(cluster):
    second = cluster.nodemanagers[1]
    second.variables["ansible_port"] = 1
    cluster.write_inventory()

    refusal = play(cluster, "fence", status=2, target="gpu-01,gpu-02", gpus=0)
    output = play(cluster, "drain", target="gpu-02", drain_wait=60, force=True)

    assert (failed_hosts(refusal), "ignoring" in refusal + output) == (["gpu-02"], False), refusal
    assert (second.at_rm().state, re.search(r"gpu-02 : ok=\d+ changed=(\d)", output)[1]) == ("DECOMMISSIONED", "1")

"""A failure stops the run wherever a role is used, and is booked on the host at fault."""

import json
import re

import pytest
import yaml

from tests.lab.controller import failed_hosts, write_inventory
from tests.lab.host import Host
from tests.lab.setups import Master
from tests.lab.ssh_server import SshServer

NEXT_TASK = {"ansible.builtin.debug": {"msg": "{{ inventory_hostname }} went on"}}


@pytest.fixture
def inventory(directory):
    """Two workers, of which the second has lost a GPU, and no ResourceManager."""
    hosts = [Host(directory, name).configure() for name in ("gpu-01", "gpu-02")]
    hosts[1].gpus[0].lost = True
    hosts[1].apply()
    with SshServer(directory, hosts) as server:
        yield write_inventory(directory / "inventory.yml", server, nodemanagers=hosts)


def role(name, **keywords):
    return {"ansible.builtin.import_role": {"name": f"gpufleet.yarn.{name}"}, **keywords}


def run_play(controller, inventory, *tasks, **keywords):
    play = {"hosts": "nodemanagers", "gather_facts": False, "tasks": list(tasks), **keywords}
    (controller.directory / "play.yml").write_text(json.dumps([play]))
    return controller.playbook("play.yml", inventory, gpufleet_target="nodemanagers")


def test_a_role_fails_the_host_at_fault_and_stops_the_others(controller, inventory):
    process = run_play(controller, inventory, role("audit"), NEXT_TASK)

    assert (process.returncode, failed_hosts(process.stdout)) == (2, ["gpu-02"]), process.stdout
    assert "went on" not in process.stdout


def test_in_a_block_every_host_goes_to_the_rescue(controller, inventory):
    rescue = {"ansible.builtin.debug": {"msg": "{{ inventory_hostname }} was rescued"}}

    output = run_play(controller, inventory, {"block": [role("audit"), NEXT_TASK], "rescue": [rescue]}).stdout

    assert (sorted(re.findall(r"(gpu-\d+) was rescued", output)), "went on" in output) == (["gpu-01", "gpu-02"], False)


def test_a_host_at_fault_that_skips_the_role_still_stops_the_play(controller, inventory):
    process = run_play(controller, inventory, role("audit", when="inventory_hostname == 'gpu-01'"), NEXT_TASK)

    assert (process.returncode, "gpu-01 went on" in process.stdout) == (2, False), process.stdout


def test_a_host_at_fault_that_has_failed_earlier_still_stops_the_play(controller, inventory):
    earlier = {"ansible.builtin.fail": {}, "when": "inventory_hostname == 'gpu-02'"}

    process = run_play(controller, inventory, earlier, role("audit"), NEXT_TASK)

    assert (process.returncode, "went on" in process.stdout) == (2, False), process.stdout


@pytest.mark.parametrize(("playbook", "at_fault"), [("audit", "gpu-02"), ("heal", "127.0.0.1")])
def test_a_failure_is_not_lost_where_the_inventory_has_localhost_by_its_address(
    controller, inventory, playbook, at_fault
):
    controllers = {"controllers": {"hosts": {"127.0.0.1": {"ansible_connection": "local"}}}}
    inventory.write_text(yaml.safe_dump(yaml.safe_load(inventory.read_text()) | controllers))

    process = controller.playbook(f"gpufleet.yarn.{playbook}", inventory)

    assert (process.returncode, failed_hosts(process.stdout)) == (2, [at_fault]), process.stdout


@pytest.mark.parametrize(("limit", "at_fault"), [("all", "rm1"), ("gpu-01", "gpu-01")])
def test_a_resourcemanagers_finding_is_its_own_unless_the_limit_leaves_it_out(
    directory, controller, host, limit, at_fault
):
    master = Master(directory)
    master.write(master.conf_dir / "yarn-site.xml", "<configuration>")
    master.variables["gpufleet_disabled_rules"] = ["rm-unavailable"]
    with SshServer(directory, [host, master]) as server:
        inventory = write_inventory(directory / "inventory.yml", server, nodemanagers=[host], resourcemanagers=[master])

        process, _ = controller.audit(inventory, "--limit", limit)

    assert (process.returncode, failed_hosts(process.stdout)) == (2, [at_fault]), process.stdout


def test_a_refusal_is_one_plain_paragraph(controller, inventory):
    process = controller.playbook("gpufleet.yarn.fence", inventory, gpufleet_target="nodemanagers", gpufleet_gpus=1)

    output = " ".join(process.stdout.split())
    assert (process.returncode, output.count("Nothing was changed: the ledger is on the ResourceManagers")) == (2, 1)
    assert ("ignoring" in output, re.findall(r"[A-Za-z0-9+]{60,}", output)) == (False, [])


def test_a_target_outside_the_play_is_no_success(controller, inventory):
    own = role("drain", vars={"gpufleet_target": "gpu-02"})
    play = {"hosts": "gpu-01", "gather_facts": False, "tasks": [own, NEXT_TASK]}
    (controller.directory / "play.yml").write_text(json.dumps([play]))

    in_a_role = controller.playbook("play.yml", inventory)
    limited = controller.playbook("gpufleet.yarn.drain", inventory, "--limit", "gpu-01", gpufleet_target="gpu-02")

    assert (in_a_role.returncode, in_a_role.stdout.count("matches none of this play's hosts")) == (2, 1)
    assert (limited.returncode, "that --limit leaves in the run" in limited.stdout) == (2, True)

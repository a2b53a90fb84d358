"""Under --limit, no run passes on the wrong hosts or on none."""

import pytest

from tests.lab.controller import write_inventory
from tests.lab.host import Host
from tests.lab.ssh_server import SshServer


@pytest.fixture
def run(directory, controller):
    hosts = [Host(directory, name).configure() for name in ("gpu-01", "gpu-02", "edge")]
    with SshServer(directory, hosts) as server:
        inventory = write_inventory(directory / "inventory.yml", server, nodemanagers=hosts[:2], others=hosts[2:])

        def run(playbook, content, **variables):
            (directory / "slice").write_text(content, encoding="utf-8")
            done = controller.playbook(
                f"gpufleet.yarn.{playbook}", inventory, "--limit", f"@{directory}/slice", **variables
            )
            return done.returncode, " ".join(done.stdout.split())

        yield run


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("playbook", "content", "variables", "words"),
    [
        ("heal", "gpu-01.example.org\nedge\n", {}, "leaves no worker in the run"),
        ("configure", "\n", {}, "the file is empty"),
        ("drain", "", {"gpufleet_target": "gpu-*"}, "the file is empty"),
        long("fence", "\ufeffgpu-01\ngpu-02\n", {"gpufleet_target": "gpu-*"}, "byte order mark"),
        long("mark_unhealthy", "\r\n", {"gpufleet_target": "gpu-*"}, "the file is empty"),
        long("restore", "", {"gpufleet_target": "gpu-*"}, "the file is empty"),
        long("test_gpus", "", {"gpufleet_target": "gpu-*"}, "the file is empty"),
        long("maintain", "", {}, "the file is empty"),
        long("repair", "", {}, "the file is empty"),
        long("audit", "edge\n", {}, "leaves no worker in the run"),
        long("heal", "", {}, "the file is empty"),
        long("audit", "\ufeffgpu-01\ngpu-02\n", {}, "byte order mark"),
        long("heal", "gpu-01\n", {"gpufleet_nodemanagers": "workers"}, "has no host in workers"),
        long("audit", "gpu-01\n", {"gpufleet_resourcemanagers": "masters"}, "has no group masters"),
    ],
)
def test_it_is_refused_before_any_host_is_read(run, playbook, content, variables, words):
    status, output = run(playbook, content, **variables)

    assert (status, words in output, output.count("PLAY [")) == (2, True, 1), output


@pytest.mark.long
def test_forgetting_cards_refuses_an_empty_file_too(run):
    status, output = run("forget", "", gpufleet_target="gpu-01", gpufleet_gpus="1")

    assert (status, "the file is empty" in output) == (2, True), output


@pytest.mark.long
def test_a_name_that_has_left_the_inventory_does_not_stop_the_rest_of_its_slice(run):
    status, output = run("audit", "gpu-00\r\ngpu-01 \r\n\r\n")

    assert (status, "This is only the slice gpu_01, without 1 other worker" in output) == (0, True), output


@pytest.mark.long
def test_a_declared_slice_may_have_no_worker(run):
    assert run("audit", "edge\n", gpufleet_sliced=True)[0] == 0

"""The inventory plugin, the installed collection and the documented examples, on a real cluster."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.lab.controller import CHECKOUT
from tests.lab.gpus import ECC_FAULT
from tests.lab.operating import running
from tests.lab.yarn import Node, wait_for
from tools.module_docs import TASKS

pytestmark = pytest.mark.lab

TEXT = "{{ 6*7 }}"


@pytest.fixture(scope="module")
def cluster():
    """gpu-02 is known to the ResourceManager from its exclude file alone, and lets nobody in."""
    with running(Node(), Node(start=False), start=False) as cluster:
        cluster.node.gpus[0].model, cluster.node.gpus[0].processes = TEXT, [(1, TEXT)]
        script = cluster.node.apply().write(
            "etc/health", f"#!/bin/sh\n[ ! -e $0.sick ] || echo 'ERROR {TEXT}'\n", 0o755
        )
        health = "yarn.nodemanager.health-checker"
        cluster.node.set_properties({f"{health}.script.path": script, f"{health}.interval-ms": 500, "a.value": TEXT})
        cluster.master, cluster.absent = cluster.resourcemanagers[0], cluster.nodemanagers[1]
        cluster.master.exclude_file.write_text(f"{cluster.absent.address}\n")
        del cluster.server.hosts[cluster.absent.name]
        # What sets the lab's hosts apart from real ones.
        variables = cluster.controller.source({}).with_name("host_vars")
        variables.mkdir()
        for host in cluster.hosts.values():
            content = cluster.server.connection_variables(host) | host.variables
            (variables / f"{host.address}.yml").write_text(yaml.safe_dump(content))
        cluster.source = {"rm_url": cluster.master.address}
        cluster.sweep = cluster.source | {"sweep": "yes", "known_hosts": [str(cluster.server.known_hosts)]}
        yield cluster.start()


def groups_of(listed, host):
    return {name for name, group in listed.items() if host.address in group.get("hosts", ())}


def test_an_address_is_enough_for_the_graph_and_the_audit(cluster):
    controller, node = cluster.controller, cluster.node
    source = controller.source(cluster.source)

    graph = " ".join(controller.run("ansible-inventory", "-i", source, "--graph").stdout.replace("|", "").split())
    _, report = controller.audit(source)

    assert f"--@nodemanagers: --{node.address} --{cluster.absent.address} --@" in graph
    assert f"--@resourcemanagers: --{cluster.master.address}" in graph
    assert (report["cluster"]["active"], report["totals"]["gpus_offered"]) == (cluster.master.url, 4)
    assert [host["reachable"] for host in report["hosts"].values()] == [True, False]


@pytest.mark.parametrize(("transport", "expected"), [("paramiko", 5), ("ssh", "5")])
def test_the_sweep_groups_by_gpu_and_keeps_an_unreachable_node(cluster, transport, expected):
    node = cluster.node
    node.gpus[1].values = ECC_FAULT
    node.apply()
    constructed = {
        "compose": {"gpufleet_expected_gpus": expected, "gpus": "gpufleet_gpu.gpus | length", "is_ours": True},
        # Before ansible-core 2.19 a composed number is text.
        "groups": {"large": "is_ours and gpus | int > 2"},
        "keyed_groups": [{"key": "gpufleet_node.total['yarn.io/gpu'] | string", "prefix": "offers"}],
    }

    blank = dict.fromkeys(("GPUFLEET_KEYTAB", "GPUFLEET_KEYTAB_BASE64", "GPUFLEET_CA_FILE"), "")

    listed = cluster.controller.inventory(cluster.sweep | constructed | {"transport": transport}, **blank)

    assert groups_of(listed, node) == {
        *("nodemanagers", "yarn_state_running", "yarn_rack_default_rack", "yarn_gpu_nodes", "large", "offers_4"),
        *("gpu_verdict_failed", "gpu_driver_570_148_08", "gpu_model_nvidia_a100_sxm4_80gb", "gpu_model_6_7"),
    }
    assert groups_of(listed, cluster.absent) >= {"nodemanagers", "ssh_unreachable", "gpu_verdict_unknown"}
    variables = listed["_meta"]["hostvars"]
    assert "5 are expected" in variables[node.address]["gpufleet_gpu"]["reasons"][0]
    assert "authentication" in variables[cluster.absent.address]["gpufleet_sweep"]["error"].lower().replace(
        "permission denied", "authentication"
    )
    assert list(variables[node.address]["gpufleet_resourcemanager_hosts"]) == [cluster.master.address]
    node.gpus[1].values = {}
    node.apply()


@pytest.mark.long
def test_the_cache_spares_the_sweep_until_it_is_flushed(cluster):
    directory = str(cluster.directory / "cache")
    source = cluster.sweep | {"cache": True, "cache_plugin": "ansible.builtin.jsonfile", "cache_connection": directory}
    controller = cluster.controller
    # With these seeds, a set would give the node's two models in different orders.
    first, calls = controller.inventory(source, PYTHONHASHSEED="0"), cluster.node.calls()
    assert (controller.inventory(source, PYTHONHASHSEED="1"), cluster.node.calls()) == (first, calls)

    # The ansible-inventory of 2.16 lacks this option.
    controller.playbook("gpufleet.yarn.audit", controller.source(source), "--flush-cache", "--list-hosts")
    assert cluster.node.calls() != calls


@pytest.mark.long
@pytest.mark.parametrize("way", ["tarball", "git"])
def test_the_installed_collection_audits_the_lab(cluster, way):
    controller, place = cluster.controller, cluster.directory / way
    listing = subprocess.run(["git", "ls-files"], cwd=CHECKOUT, capture_output=True, text=True, check=True)
    for name in listing.stdout.splitlines():
        (place / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, place / "source" / name)
    commit = "git init -q && git add -A && git -c user.name=lab -c user.email=lab@example.org commit -qm all"
    subprocess.run(commit, shell=True, cwd=place / "source", check=True)
    origin = f"git+file://{place}/source"
    if way == "tarball":
        controller.run("ansible-galaxy", "collection", "build", place / "source", "--output-path", place)
        (origin,) = place.glob("*.tar.gz")
    installed = {"ANSIBLE_COLLECTIONS_PATH": str(place / "installed")}
    assert controller.run("ansible-galaxy", "collection", "install", origin, **installed).returncode == 0

    command = [
        "ansible-playbook",
        "-i",
        controller.source(cluster.sweep),
        "gpufleet.yarn.audit",
        "-l",
        "gpu_verdict_ok",
    ]
    process = controller.run(*command, **installed)

    assert (process.returncode, "1 host, 4 GPUs (3 ok, 1 degraded), 4 on offer" in process.stdout) == (0, True), (
        process.stdout
    )
    assert {path.name for path in (place / "installed/ansible_collections/gpufleet/yarn").iterdir()} == {
        *("CHANGELOG.md", "FILES.json", "LICENSE", "MANIFEST.json", "README.md"),
        *("docs", "examples", "meta", "playbooks", "plugins", "roles"),
    }


@pytest.mark.long
def test_every_documented_example_runs(cluster):
    controller = cluster.controller

    def examples(kind, names):
        process = controller.run("ansible-doc", "-t", kind, "--json", *(f"gpufleet.yarn.{name}" for name in names))
        return {name.rpartition(".")[2]: page["examples"] for name, page in json.loads(process.stdout).items()}

    shutil.copytree(cluster.node.conf_dir, controller.directory / "conf/production")
    shutil.copy(cluster.master.conf_dir / "capacity-scheduler.xml", controller.directory / "conf/production")
    (controller.directory / "gpu-07.xml").write_text(cluster.node.run(cluster.node.nvidia_smi, "-q", "-x").stdout)
    pages = examples("module", [name for name in TASKS if name[0] != "_"])
    pages |= examples("filter", ["smi_facts", "device_list"])
    on_master = ("resourcemanager_config", "safe_mode")
    plays = [
        {"hosts": "rm1" if name in on_master else "gpu-01", "gather_facts": False, "tasks": yaml.safe_load(text)}
        for name, text in sorted(pages.items(), key=lambda page: page[0] != "safe_mode")
    ]
    for number, play in enumerate(plays):
        (controller.directory / "example.yml").write_text(yaml.safe_dump([play]))
        process = controller.playbook("example.yml", cluster.inventory, *(["--check"] if number else []))
        assert process.returncode == 0, process.stdout

    for source in yaml.safe_load_all(examples("inventory", ["cluster"])["cluster"]):
        here = {"cache_connection": str(cluster.directory / "example-cache")} if "cache" in source else {}
        assert "nodemanagers" in groups_of(controller.inventory(source | cluster.source | here), cluster.node)


def test_a_nodes_text_stays_text_in_variables_and_facts(cluster):
    controller, node = cluster.controller, cluster.node
    node.write("etc/health.sick", "")
    wait_for(lambda: node.at_rm().state == "UNHEALTHY", "the health report")
    texts = [
        "gpufleet_node.health_report",
        "composed",
        "gpufleet_gpu.gpus[0].model",
        "gpufleet_gpu.gpus[0].processes[0].name",
        "settings['values']['a.value']",
        "(cluster.nodes | selectattr('state', 'eq', 'UNHEALTHY') | first).health_report",
    ]
    tasks = [
        {"gpufleet.yarn.config_info": {}, "register": "settings"},
        {"gpufleet.yarn.cluster_info": {}, "register": "cluster"},
        {"ansible.builtin.set_fact": {"copy": "{{ " + " ~ ".join(texts) + " }}"}},
        {"ansible.builtin.debug": {"msg": "{{ copy }}"}},
    ]
    (controller.directory / "text.yml").write_text(
        yaml.safe_dump([{"hosts": node.address, "gather_facts": False, "tasks": tasks}])
    )
    source = controller.source(cluster.sweep | {"compose": {"composed": "gpufleet_node.health_report | trim"}})

    process = controller.playbook("text.yml", source)

    assert (process.returncode, process.stdout.count(TEXT)) == (0, len(texts)), process.stdout
    assert TEXT in json.dumps(controller.audit(source)[1]["hosts"][node.address]["findings"])

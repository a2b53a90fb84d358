"""The rules about ResourceManagers' files and about drift. Those that need a running one are in tests/cluster."""

import pytest

from plugins.plugin_utils._audit.cluster import fleet_report
from plugins.plugin_utils._audit.rules.fleet import Fleet
from tests.lab import local
from tests.lab.gpus import make_gpus
from tests.lab.hadoop_files import FAIL_FAST, PLUGINS
from tests.lab.setups import NM, Master, Worker

FAIR = {
    "yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
}
EXCLUDE = "yarn.resourcemanager.nodes.exclude-path"
MAXIMUM = "yarn.resource-types.yarn.io/gpu.maximum-allocation"


def report_of(workers, masters=()):
    hosts = {host.name: local.audit(host.apply()) for host in workers}
    managers = {host.name: local.audit_resourcemanager(host)["resourcemanager"] for host in masters}
    return fleet_report(Fleet(hosts, managers, None))


def both(change):
    return lambda *masters: [change(master) for master in masters]


def queues(properties):
    return both(lambda master: master.queues(properties))


def as_xml(master, names):
    master.set(
        {EXCLUDE: master.write(master.conf_dir / "out.xml", f"<hosts><host><name>{names}</name></host></hosts>")}
    )


FIRES = [
    ("calculator-not-dominant", "rm1, rm2: ", queues({"resource-calculator": None})),
    ("queues-invalid", "add up to 90", queues({"root.default.capacity": 90})),
    ("queue-gpu-name-wrong", "'gpu'", queues({"root.default.capacity": "[memory=4096,vcores=4,gpu=1]"})),
    ("gpu-limit-too-low", "is 2 GPUs, and the largest node has 4", both(lambda m: m.set({MAXIMUM: 2}))),
    (
        "gpu-limit-too-low",
        "root.default is 0 GPUs",
        queues({"root.default.maximum-allocation": "memory-mb=4096,vcores=2"}),
    ),
    ("exclude-file-unset", "is not set", both(lambda m: m.set({EXCLUDE: None}))),
    ("exclude-file-unreadable", "rm2: the exclude file does not exist", lambda _, m: m.exclude_file.unlink()),
    ("exclude-file-unreadable", "relative path", both(lambda m: m.set({EXCLUDE: "yarn.exclude"}))),
    ("exclude-files-differ", "only on rm2: gpu-09", lambda _, m: m.exclude_file.write_text("gpu-09 # broken fan\n")),
    ("rm-gpu-type-undeclared", "files of rm2", lambda _, m: (m.conf_dir / "resource-types.xml").unlink()),
    ("rm-drift", "'0.5' on rm2", lambda _, m: m.queues({"maximum-am-resource-percent": 0.5})),
    ("config-unreadable", "rm2: ", lambda _, m: m.write(m.conf_dir / "capacity-scheduler.xml", "")),
]

SILENT = {
    "the correct pair": lambda *_: None,
    "the default calculator under the Fair Scheduler": both(
        lambda m: (m.set(FAIR), m.queues({"resource-calculator": None}))
    ),
    "the full name in a vector": queues({"root.default.capacity": "[memory=4096,vcores=4,yarn.io/gpu=1]"}),
    "limits that fit": both(
        lambda m: (m.set({MAXIMUM: 4}), m.queues({"root.default.maximum-allocation": "memory-mb=1G,vcores=1,gpu=4"}))
    ),
    "the same hosts, written differently": lambda a, b: (
        a.exclude_file.write_bytes(b"# out\r\nb\ta"),
        as_xml(b, "a, b"),
    ),
}


@pytest.mark.parametrize(("rule", "words", "change"), FIRES, ids=[f"{rule}: {words}" for rule, words, _ in FIRES])
def test_resourcemanager_rule_fires_alone(directory, rule, words, change):
    masters = Master(directory, "rm1"), Master(directory, "rm2")
    change(*masters)

    findings = report_of([Worker(directory)], masters)["cluster"]["findings"]

    assert [item["rule"] for item in findings] == [rule], findings
    assert words in findings[0]["message"]


@pytest.mark.parametrize("name", SILENT)
def test_resourcemanager_rules_stay_silent(directory, name):
    masters = Master(directory, "rm1"), Master(directory, "rm2")
    SILENT[name](*masters)

    assert report_of([Worker(directory)], masters)["totals"]["findings"] == {"error": 0, "warning": 0, "info": 0}


def rules_by_host(report):
    return {name: local.rules_of(host) for name, host in report["hosts"].items() if host["findings"]}


def test_drift_is_found_among_like_nodes_only(directory):
    usual, old_driver, lenient, unsupervised, exempt = (Worker(directory, f"gpu-0{n}") for n in range(1, 6))
    other_model = Worker(directory, "t4-01", make_gpus("t4", 1, model="Tesla T4"))
    old_driver.driver_version = other_model.driver_version = exempt.driver_version = "535.54.03"
    exempt.variables["gpufleet_disabled_rules"] = ["version-drift", "executor-permissions"]
    lenient.set({FAIL_FAST: "false"})
    unsupervised.set({f"{NM}.recovery.supervised": "false"})
    usual.set({PLUGINS: "\n  yarn.io/gpu\n", FAIL_FAST: "TRUE", f"{NM}.recovery.enabled": "True"})

    report = report_of([usual, old_driver, lenient, unsupervised, exempt, other_model])

    assert rules_by_host(report) == {
        "gpu-02": ["version-drift"],
        "gpu-03": ["setting-drift"],
        "gpu-04": ["recovery-incomplete"],
    }
    assert "'535.54.03', but '570.148.08' on most" in report["hosts"]["gpu-02"]["findings"][0]["message"]


def test_a_worker_without_gpus_must_know_the_type_too(directory):
    workers = [Worker(directory, name, 0) for name in ("cpu-01", "cpu-02")]
    for worker in workers:
        worker.set({PLUGINS: None})
    (workers[1].conf_dir / "resource-types.xml").unlink()

    assert rules_by_host(report_of(workers, [Master(directory)])) == {"cpu-02": ["node-gpu-type-undeclared"]}
    assert rules_by_host(report_of(workers)) == {}


def test_of_two_nodes_that_differ_neither_is_called_the_usual_one(directory):
    workers = Worker(directory, "gpu-01"), Worker(directory, "gpu-02")
    workers[0].driver_version = "535.54.03"

    assert rules_by_host(report_of(workers)) == {"gpu-01": ["version-drift"], "gpu-02": ["version-drift"]}

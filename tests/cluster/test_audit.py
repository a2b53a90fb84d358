"""The audit against real ResourceManagers and NodeManagers."""

import http.server
import threading

import pytest

from tests.lab import local
from tests.lab.controller import Controller
from tests.lab.hadoop_files import DEVICES, DISCOVERY, FAIL_FAST
from tests.lab.host import IS_ROOT, YARN_USER
from tests.lab.local import finding_of, rules_of
from tests.lab.requirements import require_root
from tests.lab.yarn import Cluster, DaemonExited, Node, wait_for

pytestmark = pytest.mark.lab

GPU = "yarn.io/gpu"


def started(*nodes, **keywords):
    with Cluster(nodes, systemd=IS_ROOT, rm_recovery=True, **keywords) as cluster:
        cluster.controller = Controller(cluster.directory)
        yield cluster


def findings(cluster, *arguments, **variables):
    """The report, and the rules that fire by host, notes too."""
    report = cluster.controller.audit(cluster.inventory, *arguments, **variables)[1]
    owners = report["hosts"] | {"cluster": report["cluster"]}
    return report, {
        name: [item["rule"] for item in owner["findings"]] for name, owner in owners.items() if owner["findings"]
    }


def cluster_info(cluster, host, **options):
    return cluster.controller.task(cluster.inventory, {"gpufleet.yarn.cluster_info": options}, hosts=host)[host]


def require_cgroups(cluster):
    require_root("for a real devices cgroup")
    if not cluster.real_cgroups:
        pytest.skip("the kernel has no cgroup v1 devices controller")


class TestBusyCluster:
    """Each test leaves the cluster as it found it."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        for cluster in started(Node(minors=[1, 2, 3, 0]), Node(gpus=0, name="cpu-01")):
            cluster.node = cluster.hosts["gpu-01"]
            cluster.job = cluster.submit(gpus=1, containers=2, on=cluster.node).wait_running()
            yield cluster

    def test_a_correct_cluster_has_no_findings_with_nothing_but_the_daemons_to_go_by(self, cluster):
        unset = dict.fromkeys(
            ["gpufleet_conf_dir", "gpufleet_hadoop_version", *(["gpufleet_yarn_user"] if IS_ROOT else [])]
        )

        report, rules = findings(cluster, gpufleet_check_isolation=cluster.real_cgroups, **unset)

        entry = report["hosts"]["gpu-01"]
        assert rules == {}
        assert (report["cluster"]["active"], report["cluster"]["scheduler"]) == (cluster.hosts["rm1"].url, "capacity")
        assert entry["registered"] == {
            "id": f"{cluster.node.address}:8041",
            "state": "RUNNING",
            "gpus": 4,
            "gpus_used": 2,
        }
        manager = entry["nodemanager"]
        assert (manager["pid"], manager["hadoop_version"], manager["can_fence"]) == (cluster.node.pid, "3.4.2", True)
        assert sorted(name for gpu in entry["gpus"] for name in gpu["containers"]) == [
            c.id for c in cluster.job.containers()
        ]

    def test_cluster_info(self, cluster):
        info = cluster_info(cluster, "rm1")

        assert [(node["state"], node["total"][GPU], node["used"][GPU]) for node in info["nodes"]] == [
            ("RUNNING", 4, 2),
            ("RUNNING", 0, 0),
        ]
        assert (info["version"], info["maximum_allocation"][GPU]) == ("3.4.2", 4)

    def test_files_that_are_not_in_force(self, cluster):
        cluster.node.set_properties({FAIL_FAST: "false"})
        cluster.hosts["rm1"].set_properties({f"yarn.resource-types.{GPU}.maximum-allocation": 8}, "resource-types.xml")
        report, rules = findings(cluster)
        cluster.node.set_properties({FAIL_FAST: None})
        cluster.hosts["rm1"].set_properties({f"yarn.resource-types.{GPU}.maximum-allocation": 4}, "resource-types.xml")

        assert rules == {"gpu-01": ["restart-pending"], "cluster": ["restart-pending"]}
        assert "is '4', and '8' in the files" in report["cluster"]["findings"][0]["message"]

    def test_an_override_at_the_resourcemanager(self, cluster):
        def resize(gpus):
            cluster.hosts["rm1"].rmadmin(
                "-updateNodeResource", cluster.node.at_rm().id, f"memory-mb=8192Mi,vcores=16,{GPU}={gpus}"
            )
            wait_for(lambda: cluster.node.at_rm().gpus == gpus, "the new size")

        resize(3)
        report, rules = findings(cluster)
        resize(4)

        assert rules == {"gpu-01": ["gpu-count-differs"]}
        assert "4 present, 4 configured, 3 registered" in report["hosts"]["gpu-01"]["findings"][0]["message"]

    def test_a_web_port_that_is_not_the_daemons_is_not_asked(self, cluster):
        cluster.node.set_properties({"yarn.nodemanager.webapp.address": f"{cluster.node.address}:8"})
        entry = local.audit(cluster.node)
        cluster.node.set_properties({"yarn.nodemanager.webapp.address": None})

        assert rules_of(entry) == ["nodemanager-unreadable"]
        assert (entry["nodemanager"]["restart_keeps_containers"], entry["nodemanager"]["can_fence"]) == (None, False)

    def test_a_process_outside_any_container(self, cluster):
        require_cgroups(cluster)
        container = cluster.job.containers()[0]
        (given,) = (gpu for gpu in cluster.node.gpus if gpu.minor in container.minors)
        given.processes = [(container.pid, "python3")]
        cluster.node.gpus[3].processes = [(cluster.node.pid, "miner"), (1, "/usr/bin/nvidia-cuda-mps-server")]
        entry = local.audit(cluster.node.apply())
        for gpu in cluster.node.gpus:
            gpu.processes = []
        cluster.node.apply()

        assert [gpu["verdict"] for gpu in entry["gpus"]] == ["ok", "ok", "ok", "degraded"]
        assert entry["gpus"][3]["reasons"] == [
            f"processes that YARN did not give it use it: {cluster.node.pid} (miner) of {YARN_USER}"
        ]

    @pytest.mark.parametrize("whose", ["master", "task"])
    def test_isolation_is_checked_in_fact_on_request(self, cluster, whose):
        require_cgroups(cluster)
        first, second = cluster.job.containers()
        intruder, rule = cluster.job.master() if whose == "master" else second, f"c 195:{first.minors[0]} rwm"
        cgroup = cluster.node.hierarchy / intruder.id
        if not cgroup.exists():
            intruder = cluster.submit(gpus=0, on=cluster.node).wait_running().containers()[0]
            cgroup = cluster.node.hierarchy / intruder.id

        (cgroup / "devices.allow").write_text(rule)
        asked, unasked = local.audit(cluster.node, check_isolation=True), local.audit(cluster.node)
        (cgroup / "devices.deny").write_text(rule)

        assert (rules_of(asked), rules_of(unasked)) == (["isolation-broken"], [])
        assert intruder.id in asked["findings"][0]["message"]

    def test_isolation_that_cannot_be_checked_is_not_called_good(self, cluster):
        run = local.shell_of(cluster.node, user="nobody" if IS_ROOT else None)

        assert "isolation-unchecked" in rules_of(local.audit(cluster.node, run, check_isolation=True))

    def test_a_worker_that_the_inventory_lacks(self, cluster):
        assert findings(cluster, gpufleet_nodemanagers="gpu-01")[1] == {"cluster": ["node-not-in-inventory"]}
        report, rules = findings(cluster, "--limit", "gpu-01")
        assert (rules, report["hosts"]["gpu-01"]["registered"]["gpus"]) == ({}, 4)

    def test_a_url_serves_without_a_resourcemanager_host(self, cluster):
        report, rules = findings(
            cluster, gpufleet_resourcemanagers="ungrouped", gpufleet_rm_url=cluster.hosts["rm1"].address
        )

        assert (rules, report["hosts"]["gpu-01"]["registered"]["state"]) == ({}, "RUNNING")

    @pytest.mark.parametrize(
        ("status", "expected", "words"),
        [(200, ["rm-unavailable"], "an HTML page"), (401, ["rm-unreadable"], "Kerberos")],
    )
    def test_a_proxy_that_answers_in_its_place(self, cluster, status, expected, words):
        class Proxy(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_error(status)

        with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            report, rules = findings(cluster, gpufleet_rm_url=f"127.0.0.1:{proxy.server_port}")
            proxy.shutdown()

        assert rules == {"cluster": expected}
        assert words in report["cluster"]["findings"][0]["message"]

    def test_broken_files_do_not_hide_what_runs(self, cluster):
        site = cluster.node.conf_dir / "yarn-site.xml"
        good = site.read_text()
        site.write_text(good + "<!-- a -- b -->")
        report, rules = findings(cluster)
        site.write_text(good)

        entry = report["hosts"]["gpu-01"]
        assert (rules, report["totals"]["gpus_offered"]) == ({"gpu-01": ["config-unreadable"]}, 4)
        assert [(gpu["offered"], len(gpu["containers"])) for gpu in entry["gpus"]] == [
            (True, 1),
            (True, 1),
            (True, 0),
            (True, 0),
        ]

    def test_a_host_that_was_not_audited_is_not_called_unregistered(self, cluster):
        assert findings(cluster, gpufleet_expected_gpus="four")[1] == {
            "gpu-01": ["host-not-audited"],
            "cpu-01": ["host-not-audited"],
        }


class TestStartUp:
    """The prediction, and then what the NodeManager really does."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        yield from started(Node(start=False))

    @pytest.mark.parametrize(
        ("properties", "fault", "gpus", "cause"),
        [
            ({DEVICES: "auto", DISCOVERY: "/no/such/place"}, None, None, "nvidia-smi was not found"),
            ({DEVICES: "auto", DISCOVERY: "/usr/bin/ls", FAIL_FAST: "false"}, None, None, "/usr/bin/ls"),
            ({DEVICES: "auto", FAIL_FAST: "false"}, "not-loaded", None, "NVIDIA driver"),
            ({DEVICES: ","}, None, None, "no GPUs"),
            ({DEVICES: "0,1", FAIL_FAST: "false"}, None, None, "malformed"),
            ({DEVICES: ",", FAIL_FAST: "false"}, None, 0, None),
            ({DEVICES: "0:0,1:1,2:2", DISCOVERY: "/usr/bin/ls"}, None, 3, None),
        ],
        ids=[
            "YARN-9217 missing",
            "YARN-9217 wrong",
            "YARN-9217 failing",
            "YARN-9217 none",
            "YARN-9217 list",
            "lenient",
            "YARN-10107",
        ],
    )
    def test_prediction_matches(self, cluster, properties, fault, gpus, cause):
        node = cluster.hosts["gpu-01"]
        node.driver_fault = fault
        node.apply().set_properties({DISCOVERY: node.bin, FAIL_FAST: None} | properties)

        predicted = local.audit(node)["nodemanager"]
        try:
            node.start()
            wait_for(lambda: node.at_rm().gpus == gpus, "the count at the ResourceManager", 10)
            real = True, node.at_rm().gpus
        except DaemonExited:
            real = False, 0
        node.stop()

        assert (predicted["will_start"], predicted["gpus_offered"]) == real == (gpus is not None, gpus or 0)
        assert cause in predicted["reason"] if cause else predicted["reason"] is None

    def test_an_unlisted_gpu_is_open_until_the_parent_cgroup_denies_it(self, cluster):
        require_cgroups(cluster)
        node = cluster.hosts["gpu-01"].set_properties({DEVICES: "0:0,1:1,2:2"})

        before = local.audit(node)
        (node.hierarchy / "devices.deny").write_text("c 195:3 rw")

        assert "but open to every container" in finding_of(before, "unlisted-gpu-open")["message"]
        assert rules_of(local.audit(node)) == ["gpus-not-offered"]


@pytest.mark.long
class TestHighAvailability:
    """The tests follow one another, from two good ResourceManagers to none."""

    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        yield from started(Node(), Node(start=False), resourcemanagers=2, scheduler="fair")

    def test_a_standby_leads_to_the_active_one(self, cluster):
        info = cluster_info(cluster, "gpu-01", rm_url=cluster.hosts["rm2"].url)

        assert (info["active"], info["scheduler"]) == (cluster.hosts["rm1"].url, "fair")
        assert [manager["ha_state"] for manager in info["resourcemanagers"]] == ["STANDBY", "ACTIVE"]

    def test_nodes_that_are_unknown_draining_or_stopped(self, cluster):
        rm, node = cluster.hosts["rm1"], cluster.hosts["gpu-01"]
        assert findings(cluster)[1] == {"gpu-02": ["node-not-registered"]}

        job = cluster.submit(on=node).wait_running()
        rm.exclude_file.write_text(node.address)
        rm.rmadmin("-refreshNodes", "-g", "-1", "-server")
        draining = findings(cluster, "--limit", "gpu-01")[1]
        rm.exclude_file.write_text("")
        rm.rmadmin("-refreshNodes", "-g", "-1", "-server")
        job.release().wait()
        node.stop()

        assert draining == {"gpu-01": ["node-out-of-service"], "cluster": ["exclude-files-differ"]}
        assert (
            "has not noticed" in finding_of(findings(cluster)[0]["hosts"]["gpu-01"], "node-not-registered")["message"]
        )

    def test_two_active_ones(self, cluster):
        cluster.hosts["rm2"].rmadmin("-transitionToActive", "--forceactive", "rm2")

        assert findings(cluster)[1]["cluster"] == ["rm-several-active"]

    def test_one_down(self, cluster):
        cluster.hosts["rm1"].stop()

        assert findings(cluster)[1]["cluster"] == ["rm-standby-down"]

    @pytest.mark.parametrize(("action", "words"), [("to_standby", "is on standby"), ("stop", "does not answer")])
    def test_none_active_is_one_finding_and_the_hosts_are_still_audited(self, cluster, action, words):
        getattr(cluster.hosts["rm2"], action)()

        report, rules = findings(cluster)

        assert rules == {"cluster": ["rm-unavailable"]}
        assert f"{cluster.hosts['rm2'].url} {words}" in report["cluster"]["findings"][0]["message"]
        assert [len(host["gpus"]) for host in report["hosts"].values()] == [4, 4]
        assert "no ResourceManager is active" in cluster_info(cluster, "rm1")["msg"]


def test_the_kill_mode_of_a_real_unit():
    with Cluster(systemd=True, kill_mode="control-group") as cluster:
        entry = local.audit(cluster.hosts["gpu-01"])

    assert (rules_of(entry), entry["nodemanager"]["can_fence"]) == (["unit-kills-containers"], False)

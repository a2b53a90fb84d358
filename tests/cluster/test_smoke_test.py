"""`smoke_test` runs Hadoop's distributed shell on real daemons."""

import json

import pytest

from tests.lab.controller import failed_hosts
from tests.lab.operating import changed, play, running
from tests.lab.requirements import require_root
from tests.lab.yarn import Node, wait_for

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module", autouse=True)
def real_cgroups():
    require_root("for real cgroups")


def report(cluster):
    return json.loads((cluster.controller.report_dir / "smoke_test.json").read_text())


def opened(cluster):
    return sorted((each["node"], *each["opens"]) for each in report(cluster)["containers"])


def test_it_passes_where_each_container_has_its_own_gpu_and_fails_where_one_is_open_to_all():
    with running(Node(gpus=3, minors=[2, 0, 1]), hdfs=True) as cluster:
        node = cluster.node
        play(cluster, "smoke_test", archive_dir=str(kept := cluster.directory / "kept"))
        assert (opened(cluster), report(cluster)["passed"]) == ([("gpu-01", minor) for minor in range(3)], True)
        assert json.loads((kept / "smoke_test/all/latest/smoke_test.json").read_text()) == report(cluster)

        cfg = node.conf_dir / "container-executor.cfg"
        node.write(cfg, cfg.read_text().replace("[gpu]\n", "[gpu]\ngpu.major-device-number=196\n"))
        play(cluster, "smoke_test", status=2, smoke_containers=1)
        assert (opened(cluster), failed_hosts(cluster.output)) == ([("gpu-01", 0, 1, 2)], ["gpu-01"]), cluster.output


@pytest.mark.long
class TestTwoNodes:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with running(Node(gpus=2), Node(gpus=2), hdfs=True) as cluster:
            yield cluster

    @pytest.fixture(autouse=True)
    def leaves_no_work(self, cluster):
        yield
        wait_for(lambda: not cluster.get("metrics")["clusterMetrics"]["containersAllocated"], "an empty cluster")

    def test_check_mode_and_bad_input_submit_nothing(self, cluster):
        assert "4 containers" in play(cluster, "smoke_test", "--check")
        assert "must be a count" in play(cluster, "smoke_test", status=2, smoke_containers="many")
        assert cluster.get("metrics")["clusterMetrics"]["appsSubmitted"] == 0
        assert "no such $(queue)" in play(cluster, "smoke_test", status=2, smoke_queue="no such $(queue)")
        assert "Permission denied: user=homeless" in play(cluster, "smoke_test", status=2, smoke_user="homeless")
        assert report(cluster)["passed"] is False

    def test_it_takes_what_is_free_and_leaves_other_work_alone(self, cluster):
        first, second = cluster.nodemanagers
        job = cluster.submit(gpus=1, on=first).wait_running()
        play(cluster, "fence", target=second.name, gpus=0)

        output = play(cluster, "smoke_test", smoke_containers=3)

        assert (set(opened(cluster)), len(opened(cluster))) == ({("gpu-01", 1), ("gpu-02", 1)}, 3)
        assert (changed(output), job.release().wait()) == (False, "SUCCEEDED")

    def test_a_node_that_launches_nothing_fails_it(self, cluster):
        for host in cluster.nodemanagers:
            cfg = host.conf_dir / "container-executor.cfg"
            host.write(cfg, cfg.read_text().replace("min.user.id=1000", "min.user.id=70000"))

        output = play(cluster, "smoke_test", status=2, smoke_timeout=90)

        assert ("ended as FAILED" in output, "below the minimum allowed" in output) == (True, True), output

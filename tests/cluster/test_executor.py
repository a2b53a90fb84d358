"""A container-executor that passes --checksetup and runs no job. GPUFLEET_LAB_EXECUTOR makes it the native one."""

import pytest

from tests.lab import local
from tests.lab.operating import play, rules, running, start_anew, state
from tests.lab.requirements import require_root
from tests.lab.setups import LCE
from tests.lab.yarn import Node, wait_for

pytestmark = [pytest.mark.lab, pytest.mark.long]

CONSENT = {"allow_executor_change": True}


@pytest.fixture(scope="module")
def lab():
    require_root("for a setuid executor and real cgroups")
    with running(Node(gpu_settings=False), hdfs=True) as cluster:
        yield cluster


@pytest.fixture
def cluster(lab):
    yield lab
    lab.node.data_dir.chmod(0o755)
    start_anew(lab)


def edit_cfg(node, old, new):
    path = node.conf_dir / "container-executor.cfg"
    assert old in path.read_text()
    node.write(path, path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda node: edit_cfg(node, "min.user.id=1000", "min.user.id=70000"), "below min.user.id=70000"),
        (lambda node: edit_cfg(node, "banned.users=", "banned.users=nobody,"), "banned.users"),
        (lambda node: node.set_properties({f"{LCE}.nonsecure-mode.local-user": "gone"}), "no such user"),
        (lambda node: node.data_dir.chmod(0o700), "cannot reach"),
    ],
    ids=["uid", "banned", "unknown", "directory"],
)
def test_a_switch_after_which_jobs_would_fail_is_refused_also_in_check_mode(cluster, change, cause):
    change(cluster.node)
    before = state(cluster.node)

    for arguments in (["--check"], []):
        assert cause in play(cluster, "configure", *arguments, status=2, **CONSENT)

    assert state(cluster.node) == before


def test_a_switch_with_cgroups_mount_ends_with_a_job_that_is_isolated(cluster):
    cluster.node.set_properties({f"{LCE}.cgroups.mount": "true"})

    play(cluster, "configure", **CONSENT)

    assert "The smoke test has passed with 4 containers" in play(cluster, "smoke_test")


def test_no_restart_while_the_executor_would_lose_the_containers_and_the_audit_finds_lost_ones(cluster):
    node = cluster.node
    play(cluster, "configure", **CONSENT)
    (task,), (cpu_task,) = (cluster.submit(gpus=gpus).wait_running().containers() for gpus in (1, 0))
    pid = node.pid
    edit_cfg(node, "min.user.id=1000", "min.user.id=70000")

    assert "min.user.id" in play(cluster, "fence", status=2, target="gpu-01", gpus=3)
    assert "min.user.id" in play(cluster, "configure", status=2, properties={"site.marker": "1"})
    assert (node.pid, task.is_alive(), rules(cluster, "error")) == (pid, True, ["executor-refuses-user"])

    node.restart()
    # With the file mended any sooner, the NodeManager could still end one of them.
    wait_for(lambda: not node.at_rm().containers, "YARN to give both containers up")
    edit_cfg(node, "min.user.id=70000", "min.user.id=1000")
    entry = local.audit(node)
    assert (task.is_alive(), task.id in local.finding_of(entry, "gpu-held-after-container")["message"]) == (True, True)
    assert cpu_task.is_alive()
    assert cpu_task.id in local.finding_of(entry, "process-after-container")["message"]

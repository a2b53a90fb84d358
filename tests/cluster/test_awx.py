"""The playbooks under ansible-runner, whole and as three slices at once."""

import pytest

from tests.lab.awx import run_job
from tests.lab.gpus import ECC_FAULT
from tests.lab.operating import GPU, ledger, running
from tests.lab.yarn import Node

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def cluster():
    with running(Node(), Node(), Node(), rm_recovery=True) as cluster:
        yield cluster


def artifacts(jobs, status="successful"):
    """As a workflow joins them."""
    assert [job.status for job in jobs] == [status] * len(jobs), "\n".join(job.output for job in jobs)
    return {name: value for job in jobs for name, value in job.artifacts.items()}


def break_gpus(hosts, values=ECC_FAULT):
    for host in hosts:
        host.gpus[3].values = values
        host.apply()


def offered(cluster):
    return [host.at_rm().gpus for host in cluster.nodemanagers]


@pytest.mark.parametrize("slices", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_failing_audit_still_has_its_artifact(cluster, slices):
    node = cluster.nodemanagers[1]
    break_gpus([node])
    jobs = run_job(cluster, "audit", slices, expected_gpus="4", disabled_rules="", fail_on=" Error ")
    break_gpus([node], {})

    found = {name: value for job in jobs for name, value in job.artifacts.items()}
    ailing = {"gpu-02": {"verdict": "failed", "failed_gpus": [node.gpus[3].uuid], "rules": ["failed-gpu-offered"]}}
    if slices == 1:
        expected = {"gpufleet_artifact": (True, ailing, 12)}
    else:
        expected = {
            f"gpufleet_artifact_gpu_0{number}": (number == 2, ailing if number == 2 else {}, 4) for number in (1, 2, 3)
        }
    assert {
        name: (each["failed"], each["hosts"], each["totals"]["gpus_offered"]) for name, each in found.items()
    } == expected
    assert [job.status == "failed" for job in jobs] == ["gpu-02" in job.hosts for job in jobs]
    assert [(each["playbook"], each["cluster_rules"]) for each in found.values()] == [("audit", [])] * slices


@pytest.mark.long
@pytest.mark.parametrize("slices", [1, 3])
def test_heal_fences_and_an_operator_restores(cluster, slices):
    node = cluster.nodemanagers[2]
    break_gpus([node])

    found = artifacts(run_job(cluster, "heal", slices, heal_enabled="yes", heal_repeats="9"))

    step = {"kind": "fence", "subject": node.gpus[3].uuid, "outcome": "taken"}
    assert [each["hosts"] for each in found.values() if each["hosts"]] == [{"gpu-03": {"swept": True, "steps": [step]}}]
    assert (sum(each["swept"] for each in found.values()), offered(cluster)) == (3, [4, 4, 3])
    (fence,) = ledger(cluster.hosts["rm1"])["nodes"][node.address]["marks"]["fences"].values()
    assert fence["by"] == f"night-shift (AWX job {700 + slices - 1})"

    break_gpus([node], {})
    (restored,) = artifacts(run_job(cluster, "restore", slices, target="gpu-03", gpus="", force="no")).values()
    assert (restored["playbook"], restored["hosts"]["gpu-03"]["restarted"]) == ("restore", True)
    assert offered(cluster) == [4, 4, 4]


@pytest.mark.long
def test_the_breaker_trips_and_is_reset_across_slices(cluster):
    (cluster.hosts["rm1"].state_dir / "ledger.json").unlink(missing_ok=True)
    break_gpus(cluster.nodemanagers)

    jobs = run_job(cluster, "heal", 3, heal_enabled="true", max_unavailable="100 %")

    # The first slice to get the lock knows of one bad node, its own.
    tripped = [each["breaker"] for job in jobs for each in job.artifacts.values()]
    assert (sum(tripped) >= 2, sum(offered(cluster)) >= 11) == (True, True), "\n".join(job.output for job in jobs)
    assert [job.status == "failed" for job in jobs] == tripped
    assert "2 of 3 GPU nodes" in ledger(cluster.hosts["rm1"])["heal"]["tripped"]["reason"]

    break_gpus(cluster.nodemanagers, {})
    artifacts(run_job(cluster, "resume_heal", 3))
    assert "tripped" not in ledger(cluster.hosts["rm1"])["heal"]


@pytest.mark.long
def test_slices_take_turns_on_the_resourcemanager(cluster):
    master = cluster.hosts["rm1"]
    starts = master.log_file.read_text().count("Launching resourcemanager")

    found = artifacts(run_job(cluster, "configure", 3, rm_properties={"yarn.resourcemanager.am.max-attempts": 3}))

    assert master.log_file.read_text().count("Launching resourcemanager") == starts + 1
    assert sorted(name for each in found.values() for name in each["hosts"]) == ["gpu-01", "gpu-02", "gpu-03"]
    for verb, is_on in (("enter", True), ("leave", False)):
        jobs = run_job(cluster, "safe_mode", 3, safe_mode=verb, safe_mode_threshold=f"{GPU}=99")
        assert artifacts(jobs)["gpufleet_artifact"]["is_on"] is is_on
    jobs = run_job(cluster, "safe_mode", 3, safe_mode="restart", safe_mode_threshold="nodes=1")
    assert (artifacts(jobs, "failed"), "run restart as one job" in jobs[0].output) == ({}, True)
    (drained,) = artifacts(run_job(cluster, "drain", 3, target="gpu-02", drain_wait="60", force="yes")).values()
    assert (drained["hosts"]["gpu-02"]["changed"], cluster.hosts["gpu-02"].at_rm().state) == (True, "DECOMMISSIONED")

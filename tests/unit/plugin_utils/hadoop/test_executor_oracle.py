"""The lab's executor, the audit and `configure`, against what the native container-executor answered."""

import pytest

from plugins.plugin_utils._hadoop.files import ConfigError
from tests.lab import local
from tests.lab.requirements import require_root
from tests.oracle import cases, executor

CASES = pytest.mark.parametrize("case", cases.load("executor"), ids=lambda case: case["name"])


@pytest.fixture
def worker(case, directory):
    require_root("for a setuid executor and real cgroups")
    with executor.laid_out(case, directory) as worker:
        yield worker


@CASES
def test_the_labs_executor_answers_alike_and_the_audit_has_an_error_where_jobs_fail(worker, case):
    entry = local.audit(worker)

    assert executor.answers(worker, case) == case["expected"]
    assert entry["nodemanager"]["will_start"] == (case["expected"]["checksetup"] == 0)
    errors = [item["message"] for item in entry["findings"] if item["severity"] == "error"]
    assert len(errors) == (0 if executor.runs_jobs(case["expected"]) else 1), errors


@pytest.mark.long
@CASES
def test_configure_plans_a_cfg_file_that_runs_jobs_or_refuses(worker, case):
    try:
        plan = local.plan_worker(worker)
    except ConfigError:
        assert not executor.runs_jobs(case["expected"])
        return
    for change in (change for change in plan.changes if change.path.endswith(".cfg")):
        with open(change.path, "wb") as file:
            file.write(change.after)

    assert executor.runs_jobs(executor.answers(worker, case))

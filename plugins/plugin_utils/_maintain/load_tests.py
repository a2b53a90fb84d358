"""Where a maintained node stands with the load tests that its GPUs need before it returns."""

from __future__ import annotations

from dataclasses import dataclass

from .._ledger.changes import OperationOrder
from .._records.node import Marks
from .._records.repair import TEST, Outcome
from .snapshot import Snapshot


@dataclass(frozen=True)
class LoadTests:
    due: tuple[OperationOrder, ...]
    is_running: bool
    # Each test that has failed, or was cut short as by a crash of the host.
    failures: tuple[str, ...]
    untested: tuple[str, ...]
    why_untested: str


def load_tests(snapshot: Snapshot, marks: Marks, since: int) -> LoadTests:
    """`since` is when the node's stage began, so that each attempt has tests of its own."""
    token = f"{since}-{TEST}"
    tests = {uuid: snapshot.operations.find(uuid, token) for uuid in snapshot.report.gpus if not marks.bars(uuid)}
    due = [uuid for uuid, test in tests.items() if test is None and uuid in snapshot.testable]
    not_run = {
        uuid: test
        for uuid, test in tests.items()
        if uuid not in due and (test is None or test.outcome == Outcome.NOT_RUN)
    }
    otherwise = "a process has them" if snapshot.testable else "the host has no test, or processes have its GPUs"
    return LoadTests(
        due=tuple(OperationOrder(TEST, uuid, token) for uuid in due),
        is_running=bool(snapshot.operations.running),
        failures=tuple(
            f"{uuid} has not passed its test: {test.detail}"
            for uuid, test in tests.items()
            if test and test.outcome in (Outcome.FAILED, Outcome.INTERRUPTED)
        ),
        untested=tuple(not_run),
        why_untested=next((test.detail for test in not_run.values() if test), otherwise),
    )

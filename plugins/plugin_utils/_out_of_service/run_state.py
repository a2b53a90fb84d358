"""What the earlier tasks of the role `_service` have registered, as the later ones need it."""

from __future__ import annotations

import getpass
import socket
from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._shell import excerpt
from .._ledger.changes import NodeChange, NodeReport
from .._ledger.cluster_state import ClusterState, ResourceManagerView, ResourceManagerWrite
from .._ledger.draft import LedgerDraft, LedgerUpdate, Run
from .._output.results import Refusal, Result
from .._records.documents import pack, unpack


def who(task_vars: Mapping[str, Any]) -> str:
    if job := task_vars.get("awx_job_id"):
        starter = task_vars.get("awx_user_name") or task_vars.get("awx_schedule_name") or "AWX"
        return excerpt(f"{starter} (AWX job {job})", 100)
    return excerpt(f"{getpass.getuser()}@{socket.gethostname()}", 100)


def complaint(result: Mapping[str, Any]) -> str:
    return excerpt(str(result.get("error") or result.get("msg") or "its task did not run"), 2000)


def report_in(result: Mapping[str, Any]) -> NodeReport | None:
    return unpack(NodeReport, result["report"]) if "report" in result else None


class RunState:
    def __init__(self, task_vars: Mapping[str, Any]) -> None:
        self.variables = task_vars

    def result(self, name: str) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.variables.get(f"__service_{name}") or {}
        return found

    def items(self, name: str) -> list[Mapping[str, Any]]:
        return [item for item in self.result(name).get("results", ()) if not item.get("skipped")]

    def of_host(self, host: str, variable: str) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.variables["hostvars"][host].get(variable) or {}
        return {} if found.get("skipped") else found

    def done(self, host: str) -> Mapping[str, Any]:
        """The result of a node's order, from its own task or from a loop over the nodes."""
        if "results" in self.result("done"):
            return next((item for item in self.items("done") if item["item"] == host), {})
        return self.of_host(host, "__service_done")

    def failure_of(self, host: str) -> str | None:
        done = self.done(host)
        return complaint(done) if done.get("failed") or done.get("unreachable") else None

    @property
    def run(self) -> Run:
        return unpack(Run, self.result("run")["run"])

    def cluster(self, name: str) -> ClusterState:
        managers, down = {}, {}
        for item in self.items(name):
            if "view" in item:
                managers[str(item["item"])] = unpack(ResourceManagerView, item["view"])
            elif item.get("unreachable"):
                down[str(item["item"])] = excerpt(complaint(item))
            else:
                raise Refusal(f"{item['item']}: {complaint(item)}")
        if name != "read":
            # One that was down as the run began is not tried again.
            down |= {str(item["item"]): excerpt(complaint(item)) for item in self.items("read") if "view" not in item}
        return ClusterState(managers, down)

    def decide(self, plan: Callable[[LedgerDraft], None]) -> tuple[Result, LedgerUpdate]:
        """Under the lock. Whatever comes of it, each locked host gets a write, which unlocks it."""
        error = None
        try:
            draft = LedgerDraft(self.cluster("locked"), self.run)
            for item in self.items("visited"):
                if report := report_in(item):
                    draft.observe(str(item["item"]), report)
            plan(draft)
            decision, working_gpus_out = draft.update(), draft.working_gpus_out()
        except Refusal as refusal:
            error, working_gpus_out = str(refusal), None
            decision = LedgerUpdate(
                {str(item["item"]): ResourceManagerWrite() for item in self.items("locked") if "view" in item}
            )
        result = {
            "writes": [{"host": name, "write": pack(write)} for name, write in decision.writes.items()],
            "decision": pack(LedgerUpdate({}, decision.approved, decision.notes)),
            "has_grants": any(approved.change != NodeChange() for approved in decision.approved.values()),
            "refusal": error,
            "spent": working_gpus_out,
        }
        return result, decision

    def write_failure(self) -> str | None:
        failures = (item for item in self.items("written") if not item.get("written"))
        return next((f"{item['item']['host']}: {complaint(item)}" for item in failures), None)

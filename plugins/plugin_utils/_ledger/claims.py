"""What Claim hands to Apply and to Release, and the release of a run's claims."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from .._ansible.play import Play
from .._output.results import HostError, Result, error_in, failed
from .._records.documents import pack, unpack
from .changes import NodeChange, NodeReport
from .cluster_ledger import ClusterLedger
from .draft import ApprovedChange, LedgerDraft, Run
from .node_report import REPORT_TASK, read_report

# The name under which the roles register each host's result of Apply.
APPLIED = "__gpufleet_applied"
# Apply and the summary have both given the reason by the time that the host is failed.
CHANGE_FAILED = "Its change has failed. The lines above say why."


@dataclass(frozen=True)
class Assignment:
    """One host's part of Apply."""

    change: NodeChange
    # Claim has made or lifted its drain, which the recap is to count as this host's change.
    changes_exclusion: bool = False
    exclusion_diff: tuple[dict[str, str], ...] = ()
    # For a drain that the node itself is to watch: until when, by the controller's clock.
    watch_until: float | None = None


@dataclass(frozen=True)
class Claims:
    """A run's claims, and the cluster's figures as they were when it made them."""

    run: Run
    approved: dict[str, ApprovedChange] = field(default_factory=dict)
    active_resourcemanager: str = ""
    working_gpus_out: int = 0
    largest_request: int = 0
    largest_request_afterwards: int = 0
    is_released: bool = False

    @classmethod
    def of(cls, draft: LedgerDraft) -> Claims:
        figures = draft.working_gpus_out(), draft.cluster.largest_request, draft.largest_request_afterwards()
        return cls(draft.run, draft.approved, draft.cluster.active_first[0], *figures)

    @property
    def need_release(self) -> bool:
        return not self.is_released and any(approved.change != NodeChange() for approved in self.approved.values())


def assignments(claims: Claims, ledger: ClusterLedger, watch_until: Mapping[str, float]) -> dict[str, str]:
    """Give the packed assignment of each host that has a part in Apply."""
    not_after = int(time.time()) + claims.run.claim_seconds // 2
    packed, diff = {}, tuple(ledger.diff)
    for name, approved in claims.approved.items():
        if approved.change.visits_node or approved.changes_exclusion or name in watch_until:
            # The exclude files' diff is shown once, with the first host that it is about.
            own_diff, diff = (diff, ()) if approved.changes_exclusion else ((), diff)
            change = replace(approved.change, not_after=not_after)
            packed[name] = pack(Assignment(change, approved.changes_exclusion, own_diff, watch_until.get(name)))
    return packed


def applied_results(play: Play, claims: Claims) -> dict[str, Result]:
    """Give each node's result of Apply. One that should have been visited, and was not, has failed."""
    results = {name: dict(play.result_of(name, APPLIED)) for name in claims.approved}
    skipped = [name for name, approved in claims.approved.items() if approved.change.visits_node and not results[name]]
    return results | {name: failed("Its task did not run.") for name in skipped}


def failure_in(result: Mapping[str, Any]) -> str | None:
    return error_in(result) if result.get("failed") or result.get("unreachable") else None


def reports_in(results: Mapping[str, Mapping[str, Any]]) -> dict[str, NodeReport]:
    return {name: unpack(NodeReport, result["report"]) for name, result in results.items() if "report" in result}


def reports_after(play: Play, results: Mapping[str, Result]) -> dict[str, NodeReport]:
    """Give the report of each node whose state after Apply is known.

    A failed task returns no report, since Ansible would print it. Where it has ended in order, the node is read again.
    """
    reports = reports_in(results)
    for name, result in results.items():
        if name not in reports and result.get("is_settled"):
            with suppress(HostError):
                reports[name] = play.run_on(name, REPORT_TASK, read_report)
    return reports


def release_claims(draft: LedgerDraft, claims: Claims, reports: Mapping[str, NodeReport]) -> None:
    for name, approved in claims.approved.items():
        draft.release_claim(name, approved, reports.get(name), was_tried=True)


def free_claims(ledger: ClusterLedger, claims: Claims, reports: Mapping[str, NodeReport]) -> LedgerDraft:
    """Release the claims under the lock, and give the ledger as that leaves it."""
    with ledger.locked(claims.run) as draft:
        release_claims(draft, claims, reports)
    return draft


def unreleased(error: Exception) -> str:
    return f"The ledger could not be told, so this run's claims stay until they expire: {error}"

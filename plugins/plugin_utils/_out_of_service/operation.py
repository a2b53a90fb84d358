"""The controller's steps in a run that takes things out of service or brings them back."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._ansible.options import Options
from .._ledger.budget import Share
from .._ledger.changes import NodeChange
from .._ledger.draft import LedgerDraft, LedgerUpdate, Run
from .._output.lines import counted
from .._output.results import Refusal, Result
from .._records.documents import pack, unpack
from .._records.node import operators_mark
from .requests import Request, approve_requests, forget_nodes
from .run_state import RunState, complaint, report_in, who

# They are looked at one after the other, and later runs take the rest.
_MOST_VISITS = 5


def begin(state: RunState, options: Options) -> Result:
    """From the ledger as it was read without the lock."""
    Share.parse("max_unavailable", options["max_unavailable"])
    cluster = state.cluster("read")
    cluster.check()
    now, inventory = cluster.active.now, set(state.variables["groups"]["all"])
    run = Run(uuid.uuid4().hex, who(state.variables), cluster.ledger.sequence, now, options["claim_seconds"])
    entries = cluster.ledger.nodes.values()
    expired = [e.name for e in entries if e.name in inventory and any(c.expires < now for c in e.claims.values())]
    return {
        "run": pack(run),
        "id": run.id,
        "lock_order": sorted(cluster.managers, key=lambda name: (cluster.managers[name].rank, name)),
        "active": cluster.active_first[0],
        "expired": expired[:_MOST_VISITS],
    }


def claim(state: RunState, options: Options) -> Result:
    def plan(draft: LedgerDraft) -> None:
        if options["action"] == "forget_node":
            forget_nodes(draft, [name.strip() for name in options["target"] or ()])
            return
        requests = dict(_requests(state, options, draft))
        share = Share.parse("max_unavailable", options["max_unavailable"])
        approve_requests(draft, requests, share, force=options["force"], deadline=options["drain_deadline"])

    return with_orders(*state.decide(plan), options)


def with_orders(result: Result, decision: LedgerUpdate, options: Options) -> Result:
    not_after = int(time.time()) + options["claim_seconds"] // 2
    changes = {
        name: pack(replace(approved.change, not_after=not_after))
        for name, approved in decision.approved.items()
        if approved.change.visits_node
    }
    return result | {
        "orders": changes,
        "draining": {name: approved.host for name, approved in decision.approved.items() if approved.change.drain},
        "waits": bool(options.get("drain_wait")),
        "until": time.time() + (options.get("drain_wait") or 0),
    }


def _requests(state: RunState, options: Options, draft: LedgerDraft) -> Iterator[tuple[str, Request]]:
    failures = []
    for name in map(str, state.result("run")["targets"]):
        plan = state.of_host(name, "__service_plan")
        if "order" in plan:
            yield name, Request(unpack(NodeChange, plan["order"]), report_in(plan), changes=plan["would_change"])
        elif plan.get("unreachable") and options["action"] == "drain":
            mark = operators_mark(draft.run.by, draft.now, options["reason"])
            address = str(state.variables["hostvars"][name].get("ansible_host", name))
            yield name, Request(NodeChange(drain=mark), None, address)
        else:
            failures.append(f"{name}: {complaint(plan)}")
    if failures:
        raise Refusal("\n".join(failures))


def settle(state: RunState, options: Options) -> Result:
    earlier = {"earlier_failure": state.write_failure(), "earlier_change": state.result("written").get("changed")}
    return state.decide(lambda draft: settle_grants(state, draft))[0] | earlier


def settle_grants(state: RunState, draft: LedgerDraft) -> None:
    for name, approved in unpack(LedgerUpdate, state.result("claim")["decision"]).approved.items():
        report = report_in(state.done(name)) if approved.change.visits_node else None
        draft.release_claim(name, approved, report, was_tried=state.write_failure() is None)


def outcome(state: RunState, *, dry_run: bool = False) -> tuple[list[tuple[str, str]], list[str]]:
    """The notes for each host, and what went wrong."""
    claimed, settled = state.result("claim"), state.result("settled")
    if claimed["refusal"]:
        return [], [f"Nothing was changed: {claimed['refusal'].rstrip('.')}."]
    decision = unpack(LedgerUpdate, claimed["decision"])
    plans = {name: state.of_host(name, "__service_plan") for name in decision.approved}
    notes = [(name, text) for name, text in decision.notes]
    notes += [(name, text) for name, plan in plans.items() for text in plan.get("left_out", ())]
    notes += [
        (name, f"its list {'would have' if dry_run else 'has'} {counted(done['gpus'], 'GPU')}")
        for name in claimed["orders"]
        if (done := state.done(name)).get("gpus") is not None and not (done.get("failed") or done.get("pending"))
    ]
    errors = [error for error in (settled.get("earlier_failure"), state.write_failure()) if error]
    if settled.get("refusal"):
        errors.append(
            f"The ledger could not be told, so this run's claims stay until they expire: {settled['refusal']}"
        )
    for name in claimed["orders"] if not settled.get("earlier_failure") else ():
        errors += [f"{name}: {failure}"] if (failure := state.failure_of(name)) else []
    return notes, errors


def served(state: RunState) -> dict[str, Mapping[str, Any]]:
    """Each target's result. A drain is made on the ResourceManagers alone."""
    claimed = state.result("claim")
    names = map(str, state.result("run").get("targets", ()))
    if claimed["refusal"]:
        return {name: {"failed": True} for name in names}
    excludes = state.result("written").get("changed") or state.result("settled").get("earlier_change")
    return {name: {"changed": excludes} if name in claimed["draining"] else state.done(name) for name in names}

"""The controller's steps in a run that takes things out of service or brings them back."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._configure import emptying
from .._ledger.budget import Share
from .._ledger.changes import Order
from .._ledger.draft import Books, Decision, Run
from .._output.lines import counted
from .._output.results import Refusal, Result
from .._records.documents import pack, unpack
from .._records.node import CONFIGURE, operators_mark
from .requests import Request, forget_nodes, grant_requests
from .run_state import RunState, complaint, report_in, who

# They are looked at one after the other, and later runs take the rest.
_MOST_VISITS = 5


def begin(state: RunState, options: Mapping[str, Any]) -> Result:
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
        "lock_order": sorted(cluster.masters, key=lambda name: (cluster.masters[name].rank, name)),
        "active": cluster.active_first[0],
        "expired": expired[:_MOST_VISITS],
    }


def claim(state: RunState, options: Mapping[str, Any]) -> Result:
    def plan(books: Books) -> None:
        if options["action"] == "forget_node":
            forget_nodes(books, [name.strip() for name in options["target"]])
            return
        requests = dict(_requests(state, options, books))
        share = Share.parse("max_unavailable", options["max_unavailable"])
        grant_requests(books, requests, share, force=options["force"], deadline=options["drain_deadline"])

    return with_orders(*state.decide(plan), options)


def with_orders(result: Result, decision: Decision, options: Mapping[str, Any]) -> Result:
    not_after = int(time.time()) + options["claim_seconds"] // 2
    orders = {
        name: pack(replace(grant.order, not_after=not_after))
        for name, grant in decision.grants.items()
        if grant.order.visits_node
    }
    return result | {
        "orders": orders,
        "draining": {name: grant.host for name, grant in decision.grants.items() if grant.order.drain},
        "waits": bool(options.get("drain_wait")),
        "until": time.time() + (options.get("drain_wait") or 0),
    }


def _requests(state: RunState, options: Mapping[str, Any], books: Books) -> Iterator[tuple[str, Request]]:
    failures = []
    for name in map(str, state.result("run")["targets"]):
        plan = state.of_host(name, "__service_plan")
        if "order" in plan:
            yield name, Request(unpack(Order, plan["order"]), report_in(plan), changes=plan["would_change"])
        elif plan.get("unreachable") and options["action"] == "drain":
            mark = operators_mark(books.run.by, books.now, options["reason"])
            address = str(state.variables["hostvars"][name].get("ansible_host", name))
            yield name, Request(Order(drain=mark), None, address)
        else:
            failures.append(f"{name}: {complaint(plan)}")
    if failures:
        raise Refusal("\n".join(failures))


def settle(state: RunState, options: Mapping[str, Any]) -> Result:
    earlier = {"earlier_failure": state.write_failure(), "earlier_change": state.result("written").get("changed")}
    return state.decide(lambda books: settle_grants(state, books))[0] | earlier


def settle_grants(state: RunState, books: Books) -> None:
    for name, grant in unpack(Decision, state.result("claim")["decision"]).grants.items():
        report = report_in(state.done(name)) if grant.order.visits_node else None
        books.settle(name, grant, report, was_tried=state.write_failure() is None)


def outcome(state: RunState, *, dry_run: bool = False) -> tuple[list[tuple[str, str]], list[str]]:
    """The notes for each host, and what went wrong."""
    claimed, settled = state.result("claim"), state.result("settled")
    if claimed["refusal"]:
        return [], [f"Nothing was changed: {claimed['refusal'].rstrip('.')}."]
    decision = unpack(Decision, claimed["decision"])
    plans = {name: state.of_host(name, "__service_plan") for name in decision.grants}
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


def configured(state: RunState) -> dict[str, Mapping[str, Any]]:
    results = {
        str(name): state.of_host(name, "__configure_worker") for name in state.variables["ansible_play_hosts_all"]
    }
    return {name: result for name, result in results.items() if result}


def begin_configure(state: RunState, options: Mapping[str, Any]) -> Result:
    """Without gpufleet_empty_nodes, a cluster that cannot be read is for configure itself to deal with."""
    try:
        result, cluster = begin(state, options), state.cluster("read")
    except Refusal:
        if options["empty_nodes"]:
            raise
        return {"emptied": {}, "emptying": [], "uses_ledger": False}
    if lenders := [host for view in cluster.masters.values() for host in view.lenders]:
        raise Refusal(
            f"{lenders[0]} has safe mode's loan, which a restart would keep; wait for safe mode to end, or leave it"
        )
    emptied = emptying.emptied_nodes(cluster, set(state.variables["ansible_play_hosts_all"]))
    ours = any(entry.drain and entry.drain.mark.owner == CONFIGURE for entry in cluster.ledger.nodes.values())
    return result | {
        "emptied": {name: pack(order) for name, order in emptied.items()},
        "emptying": [
            name for name in emptying.still_draining(cluster) if name in state.variables["ansible_play_hosts_all"]
        ],
        "uses_ledger": ours or options["empty_nodes"],
    }


def readmit(state: RunState, options: Mapping[str, Any]) -> Result:
    """configure starts the nodes itself, and `empty` sees them back."""
    result, _ = state.decide(lambda books: emptying.readmit(books, state.result("run")["emptied"]))
    return result | {"orders": {}, "has_grants": False}


def empty(state: RunState, options: Mapping[str, Any]) -> Result:
    results = {
        str(name): state.of_host(name, "__configure_worker") or state.of_host(name, "__configure_plan")
        for name in state.variables["ansible_play_hosts_all"]
    }
    reports = {name: report for name, result in results.items() if (report := report_in(result))}
    waiting = [name for name in reports if results[name]["awaits_empty_node"] and options["empty_nodes"]]
    share = Share.parse("max_unavailable", options["max_unavailable"])
    return with_orders(*state.decide(lambda books: emptying.empty_nodes(books, reports, waiting, share)), options)


STEPS: dict[str, Callable[[RunState, Mapping[str, Any]], Result]] = {
    step.__name__: step for step in (claim, settle, begin_configure, readmit, empty)
}

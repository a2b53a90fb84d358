"""The controller's steps in a run of `configure`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._ansible.options import Options
from .._ledger.budget import Share
from .._out_of_service.operation import begin, claim, settle, with_orders
from .._out_of_service.run_state import RunState, report_in
from .._output.results import Refusal, Result
from .._records.documents import pack
from .._records.node import CONFIGURE
from . import emptying


def configured(state: RunState) -> dict[str, Mapping[str, Any]]:
    results = {
        str(name): state.of_host(name, "__configure_worker") for name in state.variables["ansible_play_hosts_all"]
    }
    return {name: result for name, result in results.items() if result}


def begin_configure(state: RunState, options: Options) -> Result:
    """Without gpufleet_empty_nodes, a cluster that cannot be read is for configure itself to deal with."""
    try:
        result, cluster = begin(state, options), state.cluster("read")
    except Refusal:
        if options["empty_nodes"]:
            raise
        return {"emptied": {}, "emptying": [], "uses_ledger": False}
    if lenders := [host for view in cluster.managers.values() for host in view.resized_nodes]:
        raise Refusal(
            f"{lenders[0]} has safe mode's loan, which a restart would keep; wait for safe mode to end, or leave it"
        )
    emptied = emptying.emptied_nodes(cluster, set(state.variables["ansible_play_hosts_all"]))
    ours = any(entry.drain and entry.drain.mark.owner == CONFIGURE for entry in cluster.ledger.nodes.values())
    return result | {
        "emptied": {name: pack(change) for name, change in emptied.items()},
        "emptying": [
            name for name in emptying.still_draining(cluster) if name in state.variables["ansible_play_hosts_all"]
        ],
        "uses_ledger": ours or options["empty_nodes"],
    }


def readmit(state: RunState, options: Options) -> Result:
    """configure starts the nodes itself, and `empty` sees them back."""
    result, _ = state.decide(lambda draft: emptying.readmit(draft, state.result("run")["emptied"]))
    return result | {"orders": {}, "has_grants": False}


def empty(state: RunState, options: Options) -> Result:
    results = {
        str(name): state.of_host(name, "__configure_worker") or state.of_host(name, "__configure_plan")
        for name in state.variables["ansible_play_hosts_all"]
    }
    reports = {name: report for name, result in results.items() if (report := report_in(result))}
    waiting = [name for name in reports if results[name]["awaits_empty_node"] and options["empty_nodes"]]
    share = Share.parse("max_unavailable", options["max_unavailable"])
    return with_orders(*state.decide(lambda draft: emptying.empty_nodes(draft, reports, waiting, share)), options)


STEPS: dict[str, Callable[[RunState, Options], Result]] = {
    step.__name__: step for step in (claim, settle, begin_configure, readmit, empty)
}

"""Carries out an order on one worker: fences, the withdrawal of all GPUs, the unhealthy mark, and their undoing."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._options import OptionError
from .._hadoop.files import ConfigError
from .._ledger.changes import Order
from .._ledger.node_report import node_report
from .._observe.channel import Channel
from .._observe.node_state import Situation, observe_situation
from .._output.results import Result
from .._records.documents import pack, unpack
from .._records.node import operators_mark
from .._transaction.host_plan import carry_out
from .gpu_names import means_all, uuids_of
from .plan import NotYet, ServicePlan
from .restore import restoring_order

_PATIENCE_SECONDS = 60
# How often the deciding look may postpone a fence before it counts as pending.
_LOOKS = 3


def service_node(run: Channel, options: Mapping[str, Any], by: str, *, dry_run: bool) -> Result:
    situation = observe_situation(run, options)
    notes: list[str] = []
    if options["order"]:
        order = unpack(Order, options["order"])
    else:
        order, notes = _operators_order(situation, options, by)
    if order.not_after is not None and time.time() > order.not_after:
        raise OptionError("the run took so long to reach this node that its claim may have expired; run again")

    deadline, postponed, changed = time.monotonic() + _PATIENCE_SECONDS, list[str](), False
    while True:
        plan = ServicePlan(situation, options, order, postponed[-1] if len(postponed) >= _LOOKS else None)
        try:
            step = plan.step(dry_run=dry_run)
        except NotYet as error:
            if time.monotonic() > deadline:
                return _refusal(situation, error, changed)
            time.sleep(2)
        except ConfigError as error:
            return _refusal(situation, error, changed)
        else:
            result = carry_out(run, step, options, dry_run=dry_run)
            changed |= result["changed"]
            if result["pending"] != step.pending and len(postponed) <= _LOOKS:
                postponed.append(result["pending"])
            elif dry_run or result.get("failed") or not plan.goes_on:
                break
        situation = observe_situation(run, options)

    if result["pending"] != step.pending:
        result |= {"failed": True, "msg": f"Nothing was changed: {result['pending']}. Run again.", "pending": None}
    was_written = result["changed"] and not (dry_run or result.get("failed"))
    report = node_report(situation, plan.new_record if was_written else plan.record, settled=was_written)
    return result | {
        "changed": changed,
        "left_out": notes,
        "report": pack(replace(report, unsettled=True) if result.get("failed") and result["changed"] else report),
        "order": pack(replace(order, whole=plan.needs_whole_node)),
    }


def _refusal(situation: Situation, error: ConfigError, changed: bool) -> Result:
    return {
        "failed": True,
        "changed": changed,
        "msg": error.with_fix,
        "report": pack(node_report(situation, situation.record)),
    }


def _operators_order(situation: Situation, options: Mapping[str, Any], by: str) -> tuple[Order, list[str]]:
    """With the budget to come: the role asks the ledger for what this order needs."""
    action, names = options["action"], options["gpus"] or []
    mark = operators_mark(by, time.time(), options["reason"])
    if names and action in ("drain", "mark_unhealthy"):
        raise OptionError(f"{action} takes the whole node, so gpufleet_gpus must be unset; fence takes single GPUs")
    if action == "drain":
        return Order(drain=mark), []
    if action == "mark_unhealthy":
        return Order(mark_unhealthy=mark), []
    if action == "fence" and means_all(names):
        return Order(withdraw=mark, relist=True, whole=True), []

    baseline = situation.record.gpus if situation.record else ()
    named = [] if means_all(names) else uuids_of(names, situation.health, baseline, situation.marks)
    if action == "restore":
        kinds = ["fence"] if names else options["restore"]
        order, notes = restoring_order(named or None, kinds, situation.marks, situation.health, force=options["force"])
        # A restart that was cut short may have been a restore's.
        return replace(order, relist=order.relist or situation.interrupted is not None), notes
    if action == "report":
        return Order(), []
    if not named:
        raise OptionError(f"{action} needs gpufleet_gpus: UUIDs, indexes or bus ids" + ", or all" * (action == "fence"))
    if action == "fence":
        return Order(fence=dict.fromkeys(named, mark), relist=True, whole=True), []
    if present := [uuid for uuid in named if any(uuid == each.gpu.uuid for each in situation.health.gpus)]:
        raise OptionError(f"{', '.join(present)} is still in the host; gpufleet_reserved_gpus keeps a card from YARN")
    return Order(forget=tuple(named), relist=True), []

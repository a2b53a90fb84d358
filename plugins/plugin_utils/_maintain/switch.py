"""Pauses every rollout of the cluster, or resumes them."""

from __future__ import annotations

from dataclasses import replace

from .._ansible.display import show
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.cluster_ledger import ClusterLedger
from .._output.lines import END_OF_CHECK, WARNING, grouped, next_step, wrapped
from .._output.results import Result
from .._records.node import operators_mark


def set_switch(play: Play, options: Options) -> Result:
    ledger, tense = ClusterLedger(play), "would be" if play.is_check_mode else "is"
    with ledger.locked(ledger.begin_run(options)) as draft:
        before = draft.maintain
        mark = before.paused or operators_mark(draft.run.by, draft.now, options["reason"])
        draft.maintain = replace(before, paused=mark if options["action"] == "pause" else None)
    if draft.maintain.paused:
        out = [(entry.name, entry.maintenance) for entry in draft.entries.values() if entry.drain]
        kept = [
            (name, f"it is out of service, in the stage {each.stage} of {each.rollout}") for name, each in out if each
        ]
        lines = [*wrapped(f"Maintenance {tense} paused for the whole cluster, {mark}", ""), *grouped(kept, WARNING)]
        lines.append(END_OF_CHECK if play.is_check_mode else next_step("To resume it", play.command("resume_maintain")))
    else:
        lines = [(f"Maintenance {tense} free to go on at the next run of maintain", None)]
    show([("", None), *lines, ("", None)])
    return {"changed": draft.maintain != before}

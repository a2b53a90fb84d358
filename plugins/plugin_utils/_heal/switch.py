"""Pauses heal for the whole cluster, or resumes it."""

from __future__ import annotations

from dataclasses import replace

from .._ansible.display import show_about
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.cluster_ledger import ClusterLedger
from .._output.results import Result
from .._records.node import operators_mark
from .planner import resume


def set_switch(play: Play, options: Options) -> Result:
    ledger, pauses = ClusterLedger(play), options["action"] == "pause"
    with ledger.locked(ledger.begin_run(options)) as draft:
        if pauses:
            mark = operators_mark(draft.run.by, draft.now, options["reason"])
            draft.set_switch(replace(draft.switch, paused=draft.switch.paused or mark))
        else:
            resume(draft)
    show_about("heal", "it is paused for the whole cluster" if pauses else "it is not paused, and its breaker is reset")
    return {"changed": draft.is_deliberate}

"""Pauses heal for the whole cluster, or resumes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._ansible.display import show
from .._ansible.options import Options
from .._ansible.play import Play
from .._ledger.cluster_ledger import ClusterLedger
from .._output.lines import END_OF_CHECK, Line, next_step, wrapped
from .._output.results import Result
from .._records.ledger import Switch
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
    show([("", None), *_lines(play, draft.switch), ("", None)])
    return {"changed": draft.is_deliberate}


def _lines(play: Play, switch: Switch) -> Iterator[Line]:
    tense = "would be" if play.is_check_mode else "is"
    if switch.paused:
        yield from wrapped(f"Heal {tense} paused for the whole cluster, {switch.paused}", "")
        yield END_OF_CHECK if play.is_check_mode else next_step("To resume it", play.command("resume_heal"))
    else:
        yield f"Heal {tense} free to act at its next run, and its breaker {tense} reset", None

"""Interrupting a run after each of its steps in turn."""

import time

from tests.lab.operating import finish

from .recovery import await_orphans, begin, check, outlast_leases, run_again
from .tripwire import Tripwire

# An act's steps vary with timing, so one run that ends early does not show that the act has no more.
_SHORT_RUNS_TO_END = 2


def interrupt(cluster, act, number, blow):
    """The run's steps and its output. With fewer steps than `number` it was a clean run, and must have succeeded."""
    begin(cluster, act)
    with Tripwire(cluster, at_leases=act.strikes_at_leases).laid() as tripwire:
        tripwire.after_step(number, blow)
        tripwire.process = act.start(cluster)
        output = finish(tripwire.process)
        await_orphans(tripwire)
    assert tripwire.process.returncode == 0 or len(tripwire.steps) >= number, output
    return tripwire.steps, output


def strike_each_step(names, strike, first_step, last_step=None):
    """Calls `strike(turn, number)` for the acts in turn, and gives the last step that was struck in each.

    `strike` tells whether the run had a step of that number. An act with none left still runs, as the next undoes it.
    """
    struck, short_runs = dict.fromkeys(names, first_step - 1), dict.fromkeys(names, 0)
    while any(struck[name] != last_step and short_runs[name] < _SHORT_RUNS_TO_END for name in names):
        for turn, name in enumerate(names):
            number = last_step if struck[name] == last_step else struck[name] + 1
            if strike(turn, number):
                struck[name], short_runs[name] = number, 0
            else:
                short_runs[name] += 1
    return struck


def survive_each_step(cluster, story, blows, first_step, last_step=None):
    """The blows take turns, until neither act has a further step. It gives the last step struck in each."""

    def strike(turn, number):
        began, act, blow = time.monotonic(), story[turn], blows[(number + turn) % len(blows)]
        steps, *outputs = interrupt(cluster, act, number, blow)
        if is_struck := len(steps) >= number:
            outlast_leases(cluster)
            outputs.append(run_again(cluster, act))
        check(cluster, *outputs)
        told = f"{blow.__name__} after step {number}, {steps[number - 1]}" if is_struck else f"clean, {steps}"
        print(f"{act.name}: {told} ({time.monotonic() - began:.0f} s)", flush=True)
        return is_struck

    return strike_each_step([act.name for act in story], strike, first_step, last_step)

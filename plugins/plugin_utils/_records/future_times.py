"""Brings back the times that were stored while a ResourceManager's clock was ahead."""

from __future__ import annotations

from dataclasses import replace

from .ledger import Entry, Switch
from .memory import Fault, Streak

# Several writes within one second run the sequence number a little ahead of the clock.
_SLACK_SECONDS = 60


def switch_by(switch: Switch, now: int) -> Switch:
    return replace(switch, counts_from=_by(switch.counts_from, now))


def entry_by(entry: Entry, now: int, claim_seconds: int) -> Entry:
    """Give the entry with no time after `now`. Its sequence number is no earlier than any of them."""
    if entry.sequence <= now + _SLACK_SECONDS:
        return entry

    def streak(each: Streak) -> Streak:
        return replace(each, since=_by(each.since, now))

    def fault(each: Fault) -> Fault:
        return replace(each, since=_by(each.since, now), clean=each.clean and streak(each.clean))

    old = entry.memory
    memory = replace(
        old,
        faults={subject: fault(each) for subject, each in old.faults.items()},
        taken_out={subject: tuple(_by(time, now) for time in times) for subject, times in old.taken_out.items()},
        streaks={name: streak(each) for name, each in old.streaks.items()},
        failures=old.failures and streak(old.failures),
        reboots=tuple(_by(time, now) for time in old.reboots),
        history=tuple(replace(event, time=_by(event.time, now)) for event in old.history),
    )
    latest = now + claim_seconds
    claims = {run: replace(claim, expires=min(claim.expires, latest)) for run, claim in entry.claims.items()}
    drain, progress = entry.drain and replace(entry.drain, began=_by(entry.drain.began, now)), entry.maintenance
    if progress:
        holder = progress.holder and replace(progress.holder, expires=min(progress.holder.expires, latest))
        progress = replace(progress, since=_by(progress.since, now), holder=holder)
    return replace(entry, memory=memory, claims=claims, drain=drain, maintenance=progress)


def _by(time: int, now: int) -> int:
    # A second earlier, so that it lies before whatever this run enters.
    return time if time <= now else now - 1

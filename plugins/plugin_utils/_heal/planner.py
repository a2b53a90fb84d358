"""One plan for the fleet: each wish is granted, or withheld with a reason."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from .._ledger.budget import Share
from .._ledger.changes import Order, marks_after
from .._ledger.draft import Books
from .._ledger.exclusions import excluded_by_others, plan_exclusions
from .._output.results import Refusal
from .._records.ledger import Entry
from .._records.memory import HOST, Cure, Streak
from .._records.node import HEAL, OPERATOR, Mark, timestamp
from .faults import mark_on, remember
from .proposals import Rank, Wish, wishes
from .sweep import Sweep

RESUME = "ansible-playbook -i INVENTORY gpufleet.yarn.resume_heal"
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 900, 6 * 3600


@dataclass(frozen=True)
class Guards:
    budget: Share
    max_restarts: int
    breaker: Share
    breaker_seconds: int
    allow_last_gpu: bool


@dataclass(frozen=True)
class Step:
    host: str
    kind: str
    subject: str
    text: str
    # Why it is not taken.
    withheld: str | None = None


def plan_heal(books: Books, sweeps: Mapping[str, Sweep], guards: Guards, *, as_if_enabled: bool = False) -> list[Step]:
    wanted: list[tuple[Wish, str, str]] = []
    steps = []
    for name, sweep in sweeps.items():
        host = books.observe(name, sweep.report)
        entry = books.entries[host]
        if sweep.is_quiet and entry.is_plain and len(entry.gpus) == len(sweep.gpus):
            continue
        if sweep.policy.in_maintenance:
            uncounted = {subject: replace(fault, since=0) for subject, fault in entry.memory.faults.items()}
            books.put(host, replace(entry, memory=replace(entry.memory, faults=uncounted)))
            steps.append(Step(name, "maintenance", HOST, "look after it", "it is under maintenance"))
            continue
        entry = replace(entry, memory=remember(entry, sweep, books.now))
        own = list(wishes(entry, sweep, books.cluster.nodes.get(host), books.run.by, books.now))
        books.put(host, entry if own else replace(entry, memory=replace(entry.memory, failures=None)))
        wanted += [(wish, name, host) for wish in own]

    _watch_breaker(books, guards)
    granting = _Granting(books, guards, as_if_enabled) if wanted else None
    # Of equal faults, the oldest.
    for wish, name, host in sorted(wanted, key=lambda each: (each[0].rank, _since(books, each[2], each[0]), each[1])):
        assert granting is not None
        steps.append(Step(name, wish.kind, wish.subject, wish.text, granting.consider(wish, name, host, sweeps[name])))
    return steps


def _since(books: Books, host: str, wish: Wish) -> int:
    fault = books.entries[host].memory.faults.get(wish.subject)
    return fault.since if fault else books.now


def _watch_breaker(books: Books, guards: Guards) -> None:
    """It counts nodes in the ledger, so the slices of a job add up."""
    switch = books.switch
    start = max(books.now - guards.breaker_seconds, switch.counts_from)
    bad = [entry for entry in books.entries.values() if entry.memory.faults and _went_bad(entry, start)]
    if switch.tripped or len(bad) < 2:
        return
    nodes = sum(size > 0 for size in books.sizes())
    if len(bad) > guards.breaker.of(nodes, 1):
        reason = f"{len(bad)} of {nodes} GPU nodes went bad within {guards.breaker_seconds} s, as by a shared cause"
        books.set_switch(replace(switch, tripped=Mark(HEAL, books.run.by, timestamp(books.now), reason)))


def _went_bad(entry: Entry, start: int) -> bool:
    """What an operator has taken out, as for a driver's upgrade, does not count."""

    def is_operators(subject: str) -> bool:
        mark = mark_on(entry, subject)
        return mark is not None and mark.owner == OPERATOR

    recent = [subject for subject, fault in entry.memory.faults.items() if fault.since > start]
    return not is_operators(HOST) and not all(map(is_operators, recent))


def resume(books: Books) -> None:
    if books.switch.tripped:
        # What was never acted on counts only if it still shows, and does not trip the breaker again.
        for host, entry in list(books.entries.items()):
            faults = {
                subject: fault if mark_on(entry, subject) else replace(fault, cure=Cure.NOTHING)
                for subject, fault in entry.memory.faults.items()
            }
            books.put(host, replace(entry, memory=replace(entry.memory, faults=faults)))
        books.set_switch(replace(books.switch, counts_from=books.now))
    books.set_switch(replace(books.switch, paused=None, tripped=None))


def note_attempt(books: Books, host: str, failure: str | None) -> None:
    entry = books.entries[host]
    memory = replace(entry.memory, failures=None)
    if failure:
        count = entry.memory.failures.sweeps if entry.memory.failures else 0
        memory = replace(memory.told(books.now, f"heal failed: {failure}"), failures=Streak(count + 1, books.now))
    books.put(host, replace(entry, memory=memory))


class _Granting:
    def __init__(self, books: Books, guards: Guards, as_if_enabled: bool) -> None:
        self.books, self.guards, self.as_if_enabled = books, guards, as_if_enabled
        self.budget, self.spent = books.budget(guards.budget), books.spent()
        # Each node gets one order, and so one restart, for all of its wishes.
        self.orders: dict[str, Order] = {}
        self.restarting: set[str] = set()
        self.unfenced: set[str] = set()

    def consider(self, wish: Wish, name: str, host: str, sweep: Sweep) -> str | None:
        order = _joined(self.orders.get(name), wish.order)
        is_blocked = order.relist and self._is_blocked(host, sweep, order)
        order = replace(order, whole=order.whole or is_blocked)
        # After a failure the estimate may have been wrong, so the node's own look decides, if the guards allow that.
        wide = replace(order, whole=True)
        if self.books.entries[host].memory.failures and wish.rank < Rank.GPU_RETURN and order.relist:
            order = order if self._guard(name, host, wide, restarts=False) else wide
        restarts = wish.restarts and not (is_blocked and not sweep.cannot_start)
        reason = (
            wish.obstacle
            or self._stop(host, sweep)
            or self._node_obstacle(wish, name, host, sweep, order, is_blocked=is_blocked)
            or self._guard(name, host, order, restarts=restarts)
        )
        if reason:
            self.unfenced |= {name} if wish.rank == Rank.GPU_FAULT else set()
            return reason
        self.spent += self.books.price(host, order)
        self.restarting |= {name} if restarts else set()
        self.orders[name] = order
        self.books.grant(name, host, order, overrides=sweep.report.overrides)
        return None

    def _is_blocked(self, host: str, sweep: Sweep, order: Order) -> bool:
        """Whether a container would hold GPUs both on and off the new list."""
        entry = self.books.entries[host]
        marks = marks_after(entry.marks, order, ())
        if sweep.is_running and sweep.cannot_start and not entry.marks.waiting:
            return True
        if sweep.holdings is None:
            return any(gpu.is_offered == marks.bars(gpu.uuid) for gpu in sweep.gpus)
        split = any(len({marks.bars(uuid) for uuid in held}) > 1 for held in sweep.holdings)
        return split and not sweep.policy.ends_holder

    def _stop(self, host: str, sweep: Sweep) -> str | None:
        switch, failures = self.books.switch, self.books.entries[host].memory.failures
        if switch.tripped:
            return "the breaker has tripped"
        if switch.paused:
            return "heal is paused"
        if not (sweep.policy.is_enabled or self.as_if_enabled):
            return "gpufleet_heal_enabled is not set for it"
        if failures:
            due = failures.since + min(_FIRST_PAUSE_SECONDS * 2 ** min(failures.sweeps - 1, 8), _LONGEST_PAUSE_SECONDS)
            return (
                f"the last attempt on this node failed; the next is at {timestamp(due)}"
                if due > self.books.now
                else None
            )
        return None

    def _node_obstacle(
        self, wish: Wish, name: str, host: str, sweep: Sweep, order: Order, *, is_blocked: bool
    ) -> str | None:
        cluster, entry = self.books.cluster, self.books.entries[host]
        state, is_return = cluster.state_of(host), wish.rank >= Rank.GPU_RETURN
        if (
            (wish.order.relist or wish.order.mark_unhealthy)
            and sweep.is_running
            and (state or "").startswith("DECOMMISSION")
        ):
            return "the node is draining"
        if wish.order.relist:
            if order.drain or order.mark_unhealthy:
                return "the whole node is being taken out"
            if reason := sweep.list_obstacle or (sweep.restart_obstacle if wish.restarts else None):
                return reason
        if is_return and (order.withdraw or order.whole or is_blocked):
            return (
                "a container holds GPUs that would be on and off the list" if is_blocked else "the node has a new fault"
            )
        if is_blocked and entry.marks.waiting and wish.kind == "repair" and not self.books.registered(host):
            return f"it still waits: {entry.marks.waiting}"
        if wish.rank == Rank.HOST_RETURN and name in self.unfenced and not (state or "").startswith("DECOMMISSION"):
            return "a failed GPU on it is not fenced"
        if wish.order.drain and excluded_by_others(cluster, host):
            return "someone else has excluded it"
        if wish.order.drain or wish.order.lift_drain:
            try:
                plan_exclusions(cluster, {host: None} if wish.order.drain else {}, () if wish.order.drain else {host})
            except Refusal as refusal:
                return str(refusal)
        return None

    def _guard(self, name: str, host: str, order: Order, *, restarts: bool) -> str | None:
        price = self.books.price(host, order)
        if price > 0 and self.spent + price > self.budget:
            return (
                f"it takes {price} more working GPUs out, and {self.spent} of the budget of {self.budget} are out or "
                "claimed (gpufleet_max_unavailable)"
            )
        if not self.guards.allow_last_gpu and self.books.takes_last_gpu(host, order):
            return "it takes the cluster's last GPU, and running jobs would get errors (gpufleet_heal_allow_last_gpu)"
        if reason := self.books.safe_mode_obstacle(host, order):
            return reason
        if restarts and name not in self.restarting and len(self.restarting) >= self.guards.max_restarts:
            return f"this run has its {self.guards.max_restarts} restarts (gpufleet_heal_max_restarts)"
        return None


def _joined(first: Order | None, second: Order) -> Order:
    if first is None:
        return second
    parts = {}
    for name in (field.name for field in fields(Order)):
        old, new = getattr(first, name), getattr(second, name)
        parts[name] = old | new if isinstance(old, dict) else old + new if isinstance(old, tuple) else old or new
    return Order(**parts)

"""A seeded month of faults, false alarms, outages, operators and interrupted runs, through the real planner."""

import heapq
import itertools
import random
from collections import Counter
from contextlib import suppress

import pytest

from plugins.plugin_utils._ledger.budget import Share
from plugins.plugin_utils._output.results import Refusal
from plugins.plugin_utils._records.documents import pack, unpack
from plugins.plugin_utils._records.ledger import Ledger
from plugins.plugin_utils._records.memory import HOST, Cure
from plugins.plugin_utils._records.node import HEAL, OPERATOR
from tests.lab.simulation import BY_HAND, FLAG, LOST, MISMATCH, OFF_BUS, SLOW, TIMEOUT, XID, Fleet

DAY = 288


class Weather:
    def __init__(self, fleet, seed, budget):
        self.fleet, self.chance, self.budget = fleet, random.Random(seed), budget
        self.sweep, self.due, self.change = 0, [], itertools.count()
        # The whole sweeps that have seen each lasting fault, by node and subject.
        self.faults, self.by_hand, self.troubled = {}, set(), set()
        self.ever_faulty, self.touched, self.tally = set(), set(), Counter()

    def later(self, sweeps, action):
        heapq.heappush(self.due, (self.sweep + sweeps, next(self.change), action))

    def strike(self):
        """Several times the failures that large fleets have published."""
        rates = {
            self.gpu_fault: 0.1,
            self.host_fault: 0.015,
            self.false_alarm: 0.3,
            self.outage: 0.08,
            self.operator: 0.01,
        }
        for event, rate in rates.items():
            node = self.chance.choice(self.fleet.nodes)
            if self.chance.random() < rate and node.name not in self.troubled:
                self.tally[event.__name__] += 1
                self.touched.add(node.name)
                event(node)

    def _lasts(self, node, subject, cure):
        key = node.name, subject if subject == HOST else node.uuids[subject]
        self.faults[key] = 0
        self.ever_faulty.add(key)
        self.troubled.add(node.name)

        def recover():
            cure()
            del self.faults[key]
            self.troubled.discard(node.name)

        self.later(self.chance.randint(12, 2 * DAY), recover)

    def gpu_fault(self, node):
        gpu, symptom = self.chance.randrange(8), self.chance.choice([XID, FLAG, LOST, SLOW])
        node.show(gpu, symptom)
        self._lasts(node, gpu, node.reboot if symptom in (XID, LOST) else lambda: node.show(gpu))
        if symptom == XID:
            self.later(11, lambda: (node.name, node.uuids[gpu]) in self._latched() and node.show(gpu))
        if self.chance.random() < 0.3 and not node.marks.bars_any:
            node.holdings = ((node.uuids[gpu], node.uuids[gpu - 1]),)
            self.later(self.chance.randint(1, 60), lambda: setattr(node.touch(), "holdings", ()))

    def _latched(self):
        return {(host, subject) for host, entry in self.fleet.ledger.nodes.items() for subject in entry.memory.faults}

    def host_fault(self, node):
        node.show(HOST, self.chance.choice([OFF_BUS, MISMATCH]))
        self._lasts(node, HOST, node.reboot)

    def false_alarm(self, node):
        subject, symptom = self.chance.choice([(self.chance.randrange(8), SLOW), (HOST, TIMEOUT)])
        node.show(subject, symptom)
        self.troubled.add(node.name)
        self.later(self.chance.randint(1, 2 if symptom == SLOW else 20), lambda: node.show(subject))
        self.later(40, lambda: self.troubled.discard(node.name))

    def outage(self, node):
        node.is_reachable = False
        self.later(self.chance.randint(1, 12), lambda: setattr(node, "is_reachable", True))

    def operator(self, node):
        uuid = self.chance.choice(node.uuids)
        if node.holdings or node.marks.bars_any:
            return
        with suppress(Refusal):
            self.fleet.operate(node, fence={uuid: BY_HAND})
            self.by_hand.add((node.name, uuid))
            self.later(self.chance.randint(1, 2 * DAY), lambda: self.restore(node, uuid))

    def restore(self, node, uuid):
        if node.holdings or node.name in self.troubled:
            self.later(12, lambda: self.restore(node, uuid))
        else:
            self.by_hand.discard((node.name, uuid))
            self.fleet.operate(node, lift=(uuid,))

    def run(self, *, is_calm):
        self.sweep += 1
        while self.due and self.due[0][0] <= self.sweep:
            heapq.heappop(self.due)[2]()
        if not is_calm:
            self.strike()
        were_out = {key for key in self.faults if self._is_out(*key)}
        dies_after = self.chance.randint(0, 1) if self.chance.random() < 0.05 and not is_calm else None
        steps = self.fleet.heal(dies_after=dies_after)
        self.tally["interrupted"] += dies_after is not None
        self.tally.update(step.kind for step in steps if not step.withheld)
        self.tally["over budget"] += sum("budget" in (step.withheld or "") for step in steps)
        self.check(steps, were_out, dies_after is None)

    def _is_out(self, name, subject):
        marks = self.fleet.by_name[name].marks
        return bool(marks.withdrawal) if subject == HOST else subject in marks.fences

    def check(self, steps, were_out, is_whole_run):
        nodes = self.fleet.by_name
        reasons = {(step.host, step.subject): step.withheld for step in steps}
        for key in self.faults:
            self.faults[key] += is_whole_run and nodes[key[0]].is_reachable
            assert self._is_out(*key) or key not in were_out, f"{key} came back while it was bad"
            if self.faults[key] >= 3 and is_whole_run and nodes[key[0]].is_reachable and not self._is_out(*key):
                assert not (reasons.get(key) or "seen in").startswith("seen in"), (key, reasons.get(key))
        marked = [nodes[name] for name in self.touched if nodes[name].marks.bars_any]
        assert sum(node.working_out() for node in marked) <= self.budget
        assert all(nodes[name].marks.fences[uuid].owner == OPERATOR for name, uuid in self.by_hand)
        for node in marked:
            taken = [
                *(uuid for uuid, mark in node.marks.fences.items() if mark.owner == HEAL),
                *[HOST] * bool(node.marks.withdrawal),
            ]
            assert all((node.name, subject) in self.ever_faulty for subject in taken), f"a false alarm on {node.name}"


@pytest.mark.parametrize(
    ("seed", "size", "days", "budget"),
    [(1, 60, 3, 24), (2, 60, 3, 16), pytest.param(3, 1000, 30, 48, marks=pytest.mark.long)],
)
def test_every_fault_is_dealt_with_and_no_guard_is_broken(seed, size, days, budget):
    fleet = Fleet(size, budget=budget, breaker=Share.parse("", "20%"))
    weather = Weather(fleet, seed, budget)

    for _ in range(days * DAY):
        weather.run(is_calm=False)
    while weather.due:
        weather.run(is_calm=True)
    for _ in range(20):
        weather.run(is_calm=True)

    print(dict(weather.tally))
    assert all(weather.tally[kind] for kind in ("fence", "withdraw", "return", "repair", "interrupted", "over budget"))
    for node in fleet.nodes:
        entry = fleet.ledger.nodes[node.name]
        for_operator = {subject for subject, fault in entry.memory.faults.items() if fault.cure == Cure.OPERATOR}
        assert node.listed == (set() if HOST in for_operator else set(node.uuids) - for_operator), entry
        assert (entry.claims, len(entry.memory.history) <= 20) == ({}, True)
    assert unpack(Ledger, pack(fleet.ledger)) == fleet.ledger

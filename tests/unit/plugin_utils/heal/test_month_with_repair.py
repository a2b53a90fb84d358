"""A seeded month of faults through the real planner, with and without repair. docs/repair.md has the assumptions."""

import random
from collections import Counter

import pytest

from plugins.plugin_utils._heal.sweep import Policy
from plugins.plugin_utils._ledger.budget import Share, working_gpus_out
from plugins.plugin_utils._records.memory import HOST
from tests.lab.repair_simulation import CONSENTING, RepairedFleet
from tests.lab.simulation import FLAG, INTERVAL, OFF_BUS, XID

HOUR, DAY = 3600 // INTERVAL, 86400 // INTERVAL
# Each kind of fault, what cures it, and its share.
KINDS = {(XID, "reset"): 55, (XID, "reboot"): 10, (OFF_BUS, "reboot"): 30, (FLAG, "replacement"): 5}
LONGEST_WORK, ANSWER_TIME, DELIVERY_TIME, SWAP_TIME = 8 * HOUR, DAY, 7 * DAY, 5 * HOUR


class Month:
    """Without repair, a person answers each alert after a day, and then takes the very same steps."""

    def __init__(self, seed, size, hours_between_faults, *, repairs, budget="10%", deaths=0.0):
        self.policy = CONSENTING if repairs else Policy(is_enabled=True)
        self.fleet = RepairedFleet(size, budget=budget, policy=self.policy, breaker=Share.parse("", "50%"))
        # The faults have a generator of their own, so that both months get the same ones.
        self.weather, self.chance = random.Random(seed), random.Random(seed)
        self.rate, self.deaths = size * 8 / hours_between_faults / HOUR, deaths
        self.troubled, self.alerts, self.deliveries = {}, {}, {}
        self.sweep, self.lost, self.tally = 0, 0, Counter()

    def run(self, sweeps, *, is_calm=False):
        for _ in range(sweeps):
            self.sweep += 1
            if self.weather.random() < self.rate and not is_calm:
                self._strike()
            dies_after = self.chance.randint(0, 1) if self.chance.random() < self.deaths else None
            self.fleet.heal(list(self.troubled.values()), dies_after)
            entries = [self.fleet.ledger.nodes[name] for name in self.troubled]
            assert sum(map(working_gpus_out, entries)) <= self.fleet.guards.budget.of(8 * len(self.fleet.nodes), 8)
            self.lost += sum(8 - node.offered for node in self.troubled.values())
            for node in list(self.troubled.values()):
                self._attend(node)
        return self

    def _strike(self):
        node, index = self.weather.choice(self.fleet.nodes), self.weather.randrange(8)
        ((symptom, cure),) = self.weather.choices(list(KINDS), list(KINDS.values()))
        node.work_seconds = self.weather.randint(1, LONGEST_WORK) * INTERVAL
        if node.uuids[index] not in node.cures and node.is_reachable:
            self.troubled[node.name] = node.fail(HOST if symptom == OFF_BUS else index, symptom, cure)
            self.tally[cure] += 1

    def _attend(self, node):
        entry = self.fleet.ledger.nodes[node.name]
        if entry.is_plain and node.offered == 8:
            node.policy = self.policy
            self.alerts.pop(node.name, None)
            del self.troubled[node.name]
        elif any(fault.needs_operator for fault in entry.memory.faults.values()):
            self.tally["alerts"] += node.name not in self.alerts
            node.policy = (
                CONSENTING if self.sweep - self.alerts.setdefault(node.name, self.sweep) >= ANSWER_TIME else node.policy
            )
        for uuid, repair in entry.memory.repairs.items():
            is_due = repair.last("ticket") and self.sweep >= self.deliveries.setdefault(
                uuid, self.sweep + DELIVERY_TIME
            )
            if is_due and uuid in node.uuids:
                node.uuids = tuple(f"{each}-new" if each == uuid else each for each in node.uuids)
                node.cures.pop(uuid, None)
                node.shows.pop(uuid, None)
                self.lost += 7 * SWAP_TIME

    @property
    def share_on_offer(self):
        return 1 - self.lost / (8 * len(self.fleet.nodes) * self.sweep)


@pytest.mark.parametrize("seed", range(4))
def test_under_many_faults_and_dying_runs_every_gpu_returns_or_calls_for_a_person(seed):
    month = Month(seed, 12, 400, repairs=True, budget=24, deaths=0.1).run(2 * DAY).run(2 * DAY, is_calm=True)

    assert month.tally["reset"] + month.tally["reboot"] >= 5
    for name, node in month.troubled.items():
        faults = month.fleet.faults(node)
        assert (faults != {}, [each for each in faults.values() if not each.needs_operator]) == (True, []), name
        assert not node.is_shrunk or month.fleet.ledger.nodes[name].maintenance.failure


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_month_on_a_thousand_nodes(seed):
    without, with_repair = (Month(seed, 1000, 50_000, repairs=each).run(30 * DAY) for each in (False, True))

    for title, month in (("without repair", without), ("with repair", with_repair)):
        print(f"{title}: {month.share_on_offer:.3%} on offer, {month.lost // HOUR} GPU-hours lost; {dict(month.tally)}")
    assert with_repair.share_on_offer >= 0.999 > without.share_on_offer

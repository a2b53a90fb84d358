"""Heal's policy, memory and guards, one at a time."""

import json
import re
from dataclasses import replace

import pytest

from plugins.plugin_utils._gate.gate import Gate
from plugins.plugin_utils._heal.planner import resume
from plugins.plugin_utils._heal.sweep import Policy
from plugins.plugin_utils._records.documents import NEWEST_FORMAT, read_as
from plugins.plugin_utils._records.ledger import Ledger
from plugins.plugin_utils._records.memory import HOST
from tests.lab.simulation import BY_HAND, FLAG, LOST, MISMATCH, OFF_BUS, SLOW, TIMEOUT, WORN, XID, Fleet


@pytest.fixture
def fleet():
    return Fleet(40, gpus=4)


@pytest.fixture
def node(fleet):
    return fleet.nodes[0]


def counts(fleet, node, sweeps):
    """The GPUs on its list after each sweep."""
    return [(fleet.heal(), len(node.listed))[1] for _ in range(sweeps)]


def withheld(steps):
    return " ".join(step.withheld or "" for step in steps)


def test_a_healthy_fleet_leaves_the_ledger_at_rest(fleet):
    fleet.heal()
    ledger = fleet.ledger

    assert (fleet.heal(), fleet.ledger is ledger) == ([], True)


def test_a_signal_that_comes_and_goes_needs_sweeps_in_a_row_and_time(fleet, node):
    assert counts(fleet, node.show(0, SLOW), 2) + counts(fleet, node.show(0), 1) == [4] * 3
    assert counts(fleet, node.show(0, SLOW), 3) == [4, 4, 3]

    hurried = fleet.nodes[1].show(0, SLOW)
    for _ in range(5):
        fleet.now -= 299
        fleet.heal()
    assert len(hurried.listed) == 4


def test_a_slow_probe_is_no_fault_but_the_same_one_still_stuck_is(fleet, node):
    assert counts(fleet, node.show(HOST, TIMEOUT), 5) == [4] * 5
    assert counts(fleet, node.show(HOST, replace(TIMEOUT, pids=("7",))), 1) == [4]
    assert counts(fleet, node.show(HOST, replace(TIMEOUT, pids=("8",))), 3) == [4, 4, 0]
    assert counts(fleet, node.show(HOST), 3) == [0, 0, 4]


@pytest.mark.parametrize("symptom", [XID, LOST])
def test_a_fault_stays_latched_until_a_reboot(fleet, node, symptom):
    assert counts(fleet, node.show(0, symptom), 1) + counts(fleet, node.show(0), 6) == [3] * 7
    assert "reboot first" in withheld(fleet.heal())
    assert counts(fleet, node.reboot(), 3) == [3, 3, 4]


def test_the_end_of_the_drivers_flag_proves_a_reset_though_the_xid_stays_in_the_log(fleet, node):
    counts(fleet, node.show(0, XID, FLAG), 1)

    assert counts(fleet, node.show(0, XID), 5) == [3, 3, 4, 4, 4]
    assert counts(fleet, node.show(0, replace(XID, message="Xid 48 (2 lines)")), 1) == [3]


def test_a_card_to_replace_stays_out_with_its_serial_number(fleet, node):
    counts(fleet, node.show(0, WORN), 1)

    assert counts(fleet, node.reboot(), 6) == [3] * 6
    assert "serial number serial-n0-0; a row remap has failed" in withheld(fleet.heal())


def test_a_flapping_gpu_stays_out_from_its_third_fence_until_an_operator_restores_it(fleet, node):
    for _ in range(10):
        counts(fleet, node.show(0, FLAG), 1)
        counts(fleet, node.show(0), 4)
    fleet.now += 30 * 86400

    assert (node.restarts, counts(fleet, node, 4)) == (5, [3] * 4)
    fleet.operate(node, lift=node.uuids[:1])
    assert counts(fleet, node, 2) == [4, 4]


def test_an_operators_fence_is_never_lifted_and_a_forced_restore_is_not_overruled(fleet, node):
    counts(fleet, node.show(0, XID), 1)
    fleet.operate(node, fence={node.uuids[0]: BY_HAND})
    assert counts(fleet, node.reboot(), 6) == [3] * 6

    counts(fleet, node.show(1, XID), 1)
    fleet.operate(node, lift=node.uuids[1:2])
    assert counts(fleet, node, 3) == [3] * 3


def test_a_missing_card_is_noticed_and_its_replacement_taken_in(fleet, node):
    fleet.heal()
    gone, node.uuids = node.uuids[0], node.uuids[1:]
    assert [step.text for step in fleet.heal([node.reboot()])] == [f"fence {gone}: it is missing from the host"]

    node.uuids = ("new", *node.uuids)
    assert (counts(fleet, node.reboot(), 3), node.marks.fences) == ([3, 3, 4], {})


def test_a_lost_ledger_makes_heal_wait_for_a_reboot(fleet, node):
    counts(fleet, node.show(0, FLAG), 1)
    fleet.ledger = Ledger()

    assert counts(fleet, node.show(0), 5) + counts(fleet, node.reboot(), 3) == [3] * 7 + [4]


def test_the_budget_goes_to_the_worst_first_and_dead_gpus_are_free():
    fleet = Fleet(40, gpus=4, budget=4)
    slow, broken, dead = fleet.nodes[:3]
    counts(fleet, slow.show(0, SLOW), 2)
    broken.show(HOST, OFF_BUS)
    dead.show(0, LOST)

    assert "4 of the budget of 4" in withheld(fleet.heal())
    assert [len(each.listed) for each in (slow, broken, dead)] == [4, 0, 3]


def test_a_run_restarts_no_more_than_its_cap():
    fleet = Fleet(40, gpus=4, max_restarts=2)
    for each in fleet.nodes[:3]:
        each.show(0, LOST).show(1, LOST)

    assert "has its 2 restarts" in withheld(fleet.heal())
    assert sum(each.restarts for each in fleet.nodes) == 2


def test_a_node_that_fails_is_tried_again_ever_later(fleet, node):
    node.show(0, LOST)

    tried = [n for n in range(24) if not withheld(fleet.heal(failing=[node.name]))]

    assert tried == [0, 3, 9, 21]


def test_the_breaker_adds_up_slices_and_stays_tripped(fleet):
    for each in fleet.nodes[:6]:
        each.show(HOST, MISMATCH)

    fleet.heal(fleet.nodes[:3])
    assert fleet.ledger.heal.tripped is None
    fleet.heal(fleet.nodes[3:6])
    fleet.now += 86400

    assert "the breaker has tripped" in withheld(fleet.heal())
    assert [len(each.listed) for each in fleet.nodes[3:6]] == [4] * 3


def test_the_first_fault_of_a_small_cluster_does_not_trip_it_and_the_last_gpu_stays():
    fleet = Fleet(1, gpus=2)
    node = fleet.nodes[0].show(0, LOST).show(1, LOST)

    assert ("the cluster's last GPU" in withheld(fleet.heal()), len(node.listed)) == (True, 1)
    fleet.guards = replace(fleet.guards, allow_last_gpu=True)
    assert counts(fleet, node, 1) == [0]


@pytest.mark.parametrize("policy", [Policy(), Policy(is_enabled=True, in_maintenance=True)])
def test_a_host_that_is_not_enabled_or_is_under_maintenance_is_left_alone(fleet, node, policy):
    node.policy = policy

    assert (counts(fleet, node.show(0, LOST), 2), bool(withheld(fleet.heal()))) == ([4, 4], True)


def test_a_fence_that_must_wait_claims_the_node_and_is_finished_later(fleet, node):
    node.holdings = (node.uuids[:2],)
    counts(fleet, node.show(0, LOST), 1)
    assert (node.working_out(), "it still waits" in withheld(fleet.heal())) == (3, True)

    node.touch().holdings = ()
    assert (counts(fleet, node, 1), node.working_out(), node.restarts) == ([3], 0, 1)


def test_after_the_breakers_reset_only_what_still_shows_is_fenced(fleet):
    for each in fleet.nodes:
        each.show(0, XID)
    fleet.heal()
    for each in fleet.nodes[1:]:
        each.show(0)
    draft = fleet.draft()
    resume(draft)
    fleet.ledger = draft.ledger()

    fleet.heal()

    assert [len(each.listed) for each in fleet.nodes] == [3] + [4] * 39


def test_a_fence_whose_evidence_has_faded_costs_budget():
    fleet = Fleet(40, gpus=4, budget=0, max_restarts=0)
    node = fleet.nodes[0].show(0, XID)
    fleet.heal()
    node.show(0)

    assert "it takes 1 more working GPUs out" in withheld(fleet.heal())


def test_after_a_failure_a_dead_gpu_is_fenced_though_the_whole_node_would_not_fit():
    fleet = Fleet(40, gpus=8, budget=4)
    node = fleet.nodes[0].show(0, LOST)
    fleet.heal(failing=[node.name])

    assert counts(fleet, node, 3) == [8, 8, 7]


def test_nodes_that_an_operator_has_taken_out_do_not_trip_the_breaker():
    fleet = Fleet(5, gpus=4, budget="100%")
    for each in fleet.nodes[:3]:
        fleet.operate(each, withdraw=BY_HAND)
        each.show(HOST, MISMATCH)

    fleet.heal()

    assert fleet.ledger.heal.tripped is None


def test_no_time_from_a_clock_that_was_ahead_stays_in_the_ledger(fleet, node):
    fleet.now += 86400
    node.show(0, XID)
    fleet.nodes[1].show(0, SLOW)
    fleet.heal(dies_after=0)
    fleet.now -= 86400

    fleet.heal()

    stored = json.loads(fleet.ledger.encode())
    times = re.findall(r'"(?:since|time|counts_from|expires)": (\d+)', json.dumps(stored))
    assert 0 < max(map(int, times)) <= fleet.now + 1800


def test_heal_lifts_its_own_claim_from_under_an_operators_and_the_gpu_stays_out(fleet, node):
    counts(fleet, node.show(0, XID), 1)
    fleet.operate(node, fence={node.uuids[0]: BY_HAND})
    assert [mark.owner for mark in node.marks.fences[node.uuids[0]].claims] == ["operator", "heal"]
    assert read_as(Ledger, "", fleet.ledger.encode(), NEWEST_FORMAT) == fleet.ledger

    assert counts(fleet, node.reboot(), 5) == [3] * 5
    assert (node.marks.fences, fleet.ledger.nodes[node.name].memory.faults) == ({node.uuids[0]: BY_HAND}, {})
    assert json.loads(fleet.ledger.encode())["format"] == 1


def test_a_gpu_that_is_well_again_stays_out_while_the_gate_holds_something_against_its_node(fleet, node):
    counts(fleet, node.show(0, XID), 1)
    node.quirks = {"gate": Gate(host={"driver-unexpected": "another driver"})}

    assert counts(fleet, node.reboot(), 5) == [3] * 5
    assert "does not pass the gate: another driver" in withheld(fleet.heal())
    node.quirks = {}
    assert counts(fleet, node.touch(), 1) == [4]

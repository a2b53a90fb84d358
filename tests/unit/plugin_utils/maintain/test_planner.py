"""The order of a rollout and the stages of its nodes, on made-up nodes."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest

from plugins.module_utils._cluster.node_state import YarnState
from plugins.plugin_utils._emptying.exclusion import order_for
from plugins.plugin_utils._ledger.changes import NodeChange
from plugins.plugin_utils._ledger.holder import holder_for, is_held_by_another
from plugins.plugin_utils._maintain.plan import RunMemory
from plugins.plugin_utils._maintain.planner import plan_pass
from plugins.plugin_utils._maintain.steps import REBOOT, TASKS
from plugins.plugin_utils._maintain.summary import failures, states, summary
from plugins.plugin_utils._out_of_service.requests import Request, approve_requests
from plugins.plugin_utils._output.results import Refusal
from plugins.plugin_utils._records.memory import WEEK
from tests.lab.rollout_simulation import Machine, Site
from tests.lab.simulation import BY_HAND


def site_of(*machines, budget="8", **rollout):
    return Site(
        [Machine(name, **fields) for name, fields in zip("abcdefgh", machines, strict=False)], budget, **rollout
    )


def ending(site, waits_to_the_end=True, **changes):
    """Each node's state after a run, and the hosts that the run blames."""
    draft, plan = site.run(**changes)
    rollout = replace(site.rollout, **changes)
    blamed = failures(draft, rollout, plan, waits_to_the_end=waits_to_the_end)
    return list(states(draft, rollout, plan).values()), [each.host for each in blamed]


def run_until(site, kind):
    """A run that dies once a node has taken a step of this kind."""
    assert site.run(dies=lambda: any(kind in each.steps for each in site.machines.values())) is None


@pytest.mark.parametrize("seed", range(40))
def test_a_rollout_ends_within_its_guards_however_often_its_runs_die(seed):
    random = Random(seed)
    machines = [
        Machine(f"n{n}", random.choice([2, 4, 4]), work=random.choice([0, 1, 9]), has_datanode=random.random() < 0.5)
        for n in range(random.randint(3, 7))
    ]
    site = Site(machines, budget := str(random.choice([4, 8, 12])))

    while site.run(dies=lambda: random.random() < 0.08) is None:
        site.outlast_dead_runs()

    assert ending(site) == (["done"] * len(machines), [])
    assert [(each.offered, each.boot) for each in machines] == [(each.gpus, 1) for each in machines]
    assert (site.most_out <= int(budget), site.excluded) == (True, "")
    assert all(entry.is_plain for entry in site.ledger.nodes.values())


def test_the_emptiest_node_is_the_canary_and_the_budget_is_used_after_it():
    site = site_of({"work": 5}, {"work": 3}, {"work": 1}, {"work": 4})

    site.run()

    assert (site.order, site.most_out) == (list("cbda"), 8)


def test_a_failure_stops_the_rollout_and_nodes_that_were_only_being_emptied_return():
    site = site_of({}, {"effect": "broken"}, {"work": 50}, {"work": 60})

    assert ending(site) == (["done", "failed", "waiting", "waiting"], ["b"])
    assert [each.offered for each in site.machines.values()] == [4, 0, 4, 4]
    for _ in range(5):
        site.run()
    assert site.machines["b"].steps.count(TASKS) == site.machines["b"].steps.count(REBOOT) == 3

    assert ending(site, skip=frozenset("b")) == (["done", "skipped", "done", "done"], [])
    site.machines["b"].effect = "mismatch"
    assert ending(site, retry=frozenset("b")) == (["done"] * 4, [])


def test_a_node_that_comes_back_unhealthy_is_taken_out_again():
    site = site_of({"returns_as": YarnState.UNHEALTHY}, {})

    assert ending(site) == (["failed", "waiting"], ["a"])
    assert (site.excluded.split()[0], site.machines["a"].is_running) == ("a", False)


def test_a_node_that_cannot_be_reached_blocks_nobody_and_fails_the_run_in_the_end():
    assert ending(site_of({"is_reachable": False}, {}, {})) == (["waiting", "done", "done"], ["a"])


@pytest.mark.parametrize("kind", [TASKS, "return"])
def test_a_canary_that_is_lost_on_its_way_fails_a_scheduled_run_and_can_be_skipped(kind):
    site = site_of({}, {}, {})
    run_until(site, kind)
    site.outlast_dead_runs()
    site.machines["a"].is_reachable = False

    assert (ending(site, waits_to_the_end=False)[1], site.machines["b"].steps) == (["a"], [])
    assert ending(site, skip=frozenset("a")) == (["skipped", "done", "done"], [])


def test_a_skipped_node_that_holds_the_budget_is_offered_another_turn():
    site = site_of({}, {}, budget="4")
    run_until(site, TASKS)
    site.outlast_dead_runs()
    draft, plan = site.run(skip=frozenset("a"))

    play = SimpleNamespace(command=lambda playbook, **variables: f"{playbook} {variables}")
    text = " ".join(line for line, _ in summary(play, draft, site.rollout, plan))

    assert ("{'maintain_retry': 'a'}" in text, "'maintain_skip'" in text) == (True, False), text


def test_a_budget_that_no_node_fits_fails_at_once():
    _, plan = site_of({}, {}, budget="3").run()

    assert plan.waits["a"].text.endswith("raise gpufleet_max_unavailable to 4")


def test_the_last_gpus_need_consent_and_the_last_large_node_waits_for_its_like():
    assert ending(site_of({})) == (["waiting"], ["a"])
    assert ending(site_of({}, forced_past=("last_gpu",))) == (["done"], [])

    site = site_of({"gpus": 1}, {"gpus": 8, "work": 1}, {"gpus": 8, "work": 2}, budget="100%")
    site.run()
    assert site.most_out == 8


def test_a_second_run_leaves_a_held_node_alone():
    site = site_of({}, {})
    run_until(site, TASKS)
    site.now += 3 * 3600

    sightings = {name: each.sighting(site.ledger.sequence) for name, each in site.machines.items()}
    plan = plan_pass(site.draft("another"), site.rollout, RunMemory(), sightings, {})

    assert (plan.steps, plan.waits["a"].text.startswith("another run holds it")) == ({}, True)
    assert ending(site, retry=frozenset("a")) == (["done"] * 2, [])


def test_on_its_own_controller_a_holder_counts_for_as_long_as_it_lives():
    run = site_of({}).draft("first").run
    holder, other = holder_for(run, expires=5), replace(run, id="second")

    assert is_held_by_another(holder, other, now=9)
    assert not is_held_by_another(replace(holder, started="0"), other, now=1)
    assert [is_held_by_another(replace(holder, controller="x"), other, now) for now in (1, 9)] == [True, False]


def operate(site, change, **keywords):
    draft, report = site.draft("operator"), site.machines["a"].sighting(0).snapshot.report
    approve_requests(draft, {"a": Request(change, report)}, site.rollout.budget, **keywords)
    return draft


def test_a_reboot_that_is_ordered_and_does_not_happen_fails_the_node():
    site = site_of({}, {})
    run_until(site, REBOOT)
    canary = site.machines["a"]
    canary.booting = 0
    site.outlast_dead_runs()

    draft, _ = site.run()

    assert "yet the host did not reboot" in draft.entries["a"].maintenance.failure
    assert (canary.steps.count(REBOOT), canary.offered, site.machines["b"].steps) == (1, 0, [])


def test_a_restore_is_refused_until_an_ordered_reboot_has_happened():
    site = site_of({}, {})
    run_until(site, REBOOT)
    site.outlast_dead_runs()
    site.machines["a"].booting = 0

    with pytest.raises(Refusal, match="the rollout r is at work on it"):
        operate(site, NodeChange(lift_drain=True))


def test_an_operators_deadline_counts_from_their_own_drain():
    site = site_of({"work": 99}, {"work": 100})
    run_until(site, "empty")
    site.now += 7200

    draft = operate(site, NodeChange(drain=BY_HAND), deadline=3600)

    assert (draft.approved["a"].change.emptying.is_overdue, order_for(draft, "a").is_overdue) == (False, False)


def test_a_shrunk_nodes_size_changes_each_week_to_renew_its_timeout():
    site = site_of({"work": 99}, {"work": 100})
    run_until(site, "empty")
    sizes = []
    for _ in range(4):
        sizes.append(order_for(site.draft(""), "a").smallest["memory-mb"])
        site.now += WEEK

    assert sizes == [1024, 1025, 1024, 1025]

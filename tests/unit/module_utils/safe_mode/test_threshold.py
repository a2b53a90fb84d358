"""Thresholds as people type them, progress toward them, and the loan that follows."""

import random

import pytest

from plugins.module_utils._cluster.node_state import YarnState
from plugins.module_utils._cluster.replies import ClusterNode
from plugins.module_utils._options import OptionError
from plugins.module_utils._safe_mode.loan import new_loan, peers_loans, possible_lenders, running_sizes, without_ended
from plugins.module_utils._safe_mode.threshold import largest, largest_request, progress
from plugins.plugin_utils._safe_mode.threshold_text import parse_threshold

GPU = "yarn.io/gpu"
CPU, BIG = {"memory-mb": 8192, "vcores": 8, GPU: 0}, {"memory-mb": 4096, "vcores": 64, GPU: 8}


def parsed(given):
    return parse_threshold(given, [GPU, "testres"])


@pytest.mark.parametrize("size", ["16GB", "16g", 16384, "16384", "16 GiB", " 16384 Mi ", "16.0gb"])
def test_sizes(size):
    assert parsed({"memory": size})[0].amount == 16384


@pytest.mark.parametrize(
    "text",
    [
        "{vcores: 8, memory: 16GB, yarn.io/gpu: 50%}",
        '{"vcores": 8, "memory": "16 GiB", "yarn.io/gpu": "50%"}',
        "vcores=8 memory=16 GB gpus=50 %",
        "vcores=8,memory=16g,GPU=50%",
        "vcores: 8\r\nMemory: 16g\r\ngpus: 50%\r\n",
        "vcores:8; memory-mb:16384; gpus:50%",
    ],
)
def test_text_means_what_the_mapping_does(text):
    assert parsed(text) == parsed({"vcores": 8, "memory": 16384, GPU: "50%"})


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"tesres": 1}, "did you mean testres?"),
        ({"memory": "16 parsecs"}, "unknown unit 'parsecs'"),
        ({"vcores": "8GB"}, "unknown unit"),
        ({"vcores": -1}, "negative"),
        ({"gpus": 1.5}, "no whole number"),
        ({"gpus": "101%"}, "over 100%"),
        ({"gpus": 1, GPU: 2}, "given twice"),
        ({"container": {"nodes": 2}}, "no resource 'nodes'"),
        ({"gpus": True}, "no amount"),
        (3, "give amounts by name"),
        ("{", "give amounts by name"),
    ],
)
def test_refusals(given, told):
    with pytest.raises(OptionError, match=told):
        parsed(given)


@pytest.mark.parametrize(
    ("given", "fleet", "expected"),
    [
        ("gpus=50%", {"b": BIG, "c": BIG}, [(8, 0, True)]),
        ("gpus=9", {"b": BIG}, [(9, 0, False)]),
        ("gpus=9", {"b": BIG, "c": None}, [(9, 0, None)]),
        ("gpus=50%", {}, [(1, 0, False)]),
        ("nodes=100%", {"b": BIG, "c": None}, [(3, 1, True)]),
    ],
)
def test_not_yet_is_told_from_never(given, fleet, expected):
    assert [
        (part.needed, part.present, part.reachable) for part in progress(parsed(given), {"a": CPU}, fleet)
    ] == expected


def test_a_container_must_fit_on_one_node():
    parts = progress(parsed({"container": {"memory": "8g", "gpus": 1}}), {"a": CPU, "b": BIG}, {})

    assert sorted((part.is_met, part.reachable) for part in parts) == [(False, False), (True, True)]


def running(host, total):
    return ClusterNode(host=host, state=YarnState.RUNNING, id=host, total=total)


def test_a_loan_may_be_in_force_on_an_unhealthy_node_that_shows_no_size():
    loan = new_loan([running("a", CPU)], BIG)

    on = [[ClusterNode(host="a", state=YarnState.UNHEALTHY, id="a", total=total)] for total in ({}, CPU)]

    assert [loan.is_void(nodes) for nodes in on] == [False, True]


def test_a_node_that_was_resized_between_two_loans_has_its_newer_size():
    wanted, smaller = {**CPU, GPU: 8}, {**CPU, "memory-mb": 1024}
    old, other = (new_loan([running(host, CPU)], wanted) for host in "ab")
    nodes = [running("a", smaller), running("b", CPU)]
    new = new_loan(nodes, wanted)

    loans = [*without_ended([old, other], "a", nodes), new]

    assert (loans, running_sizes([running("a", smaller | new.lent)], loans)) == ([other, new], {"a": smaller})


def test_a_lender_of_unknown_size_is_told_from_a_new_node():
    chance = random.Random(3)
    for _ in range(500):
        known, real = ({name: 2 * chance.randint(1, 4) for name in CPU} for _ in range(2))
        fleet, node = {"known": known, "new": None}, running("new", real)
        assert possible_lenders([node], known, fleet, []) == []
        if loan := new_loan([node], known):
            lent = [running("new", real | loan.lent)]
            assert possible_lenders(lent, known, fleet, []) == lent
            assert possible_lenders(lent, known, fleet, [loan]) == []
            assert possible_lenders(lent, known, fleet | {"new": real}, []) == []


def test_a_loan_covers_the_largest_node_and_is_never_counted():
    chance = random.Random(2)
    for _ in range(500):
        fleet = {f"h{n}": {name: chance.randint(0, 3) for name in CPU} for n in range(chance.randint(1, 5))}
        up = {host: fleet[host] for host in chance.sample(sorted(fleet), chance.randint(1, len(fleet)))}
        nodes, wanted = [running(host, size) for host, size in up.items()], largest_request([], fleet)

        loan = new_loan(nodes, wanted)

        loans = [loan] if loan else []
        lent = [running(n.host, n.total | (loan.lent if loan and loan.host == n.host else {})) for n in nodes]
        assert (new_loan(lent, wanted), peers_loans([running("h0", wanted)], wanted, fleet)) == (
            None,
            [],
        )
        assert all(largest(node.total for node in lent)[name] >= amount for name, amount in wanted.items())
        assert (running_sizes(lent, loans), peers_loans(lent, wanted, fleet)) == (up, loans)
        assert all(each.is_void(nodes) and not each.is_void(lent) and not each.is_void([]) for each in loans)

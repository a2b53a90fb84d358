"""The search for kill points reaches an act's last step, though some runs have fewer."""

import pytest

from .kill_points import strike_each_step


def search(steps_of_runs, first_step=1, last_step=None):
    """Each act's runs have the given numbers of steps, and later runs as many as the last. It notes every try."""
    names, tries = list(steps_of_runs), []

    def strike(turn, number):
        name = names[turn]
        earlier = sum(tried == name for tried, _ in tries)
        tries.append((name, number))
        return number <= [*steps_of_runs[name][earlier:], steps_of_runs[name][-1]][0]

    return strike_each_step(names, strike, first_step, last_step), tries


def numbers(tries, act):
    return [number for name, number in tries if name == act]


def test_a_step_that_one_run_lacks_is_struck_in_the_next():
    struck, tries = search({"maintain": [4, 4, 2, 4, 3, 4]})

    assert (struck, numbers(tries, "maintain")) == ({"maintain": 4}, [1, 2, 3, 3, 4, 4, 5, 5])


def test_an_act_misses_no_step_while_its_undoing_goes_on():
    struck, tries = search({"drain": [2, 1, 2], "restore": [4]})

    assert struck == {"drain": 2, "restore": 4}
    assert [name for name, _ in tries] == ["drain", "restore"] * 6
    assert (numbers(tries, "drain"), numbers(tries, "restore")) == ([1, 2, 2, 3, 3, 3], [1, 2, 3, 4, 5, 5])


@pytest.mark.parametrize(("steps", "tried"), [([9], [3, 4]), ([2, 9], [3, 3, 4])])
def test_only_the_chosen_steps_are_struck(steps, tried):
    struck, tries = search({"fence": steps, "restore": [9]}, first_step=3, last_step=4)

    assert (struck, numbers(tries, "fence")) == ({"fence": 4, "restore": 4}, tried)
    assert set(numbers(tries, "restore")) == {3, 4}

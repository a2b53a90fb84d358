"""Seeded runs with mixed faults, on two ResourceManagers and two workers."""

import pytest

from .mixed_runs import survive_seed
from .stories import STORIES

pytestmark = [pytest.mark.lab, pytest.mark.faults]

# The first 25 seeds take the first ten stories in turn, the next 10 the two after those, and the last 9 a repair's.
NAMES = list(STORIES)
CASES = [
    *((seed, NAMES[seed % 10]) for seed in range(25)),
    *((seed, NAMES[10 + seed % 2]) for seed in range(25, 35)),
    *((seed, ("reset", "reboot", "test-gpus")[seed % 3]) for seed in range(35, 44)),
]


@pytest.mark.parametrize(("seed", "name"), CASES, ids=[f"seed{seed:02}" for seed, _ in CASES])
def test_nothing_is_lost(cluster_of, seed, name):
    cluster = cluster_of(workers=2, resourcemanagers=2)

    survive_seed(cluster, name, seed)

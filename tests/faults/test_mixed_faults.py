"""Seeded runs with mixed faults, on two ResourceManagers and two workers."""

import pytest

from .mixed_runs import survive_seed
from .stories import STORIES

pytestmark = [pytest.mark.lab, pytest.mark.faults]

# The first 25 seeds take the first ten stories in turn, and the others take the rest.
NAMES = list(STORIES)
CASES = [(seed, NAMES[seed % 10] if seed < 25 else NAMES[10 + seed % len(NAMES[10:])]) for seed in range(35)]


@pytest.mark.parametrize(("seed", "name"), CASES, ids=[f"seed{seed:02}" for seed, _ in CASES])
def test_nothing_is_lost(cluster_of, seed, name):
    cluster = cluster_of(workers=2, resourcemanagers=2)

    survive_seed(cluster, name, seed)

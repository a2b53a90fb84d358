"""Seeded runs with mixed faults, on two ResourceManagers and two workers. Each seed is two runs."""

import pytest

from .mixed_runs import survive_seed

pytestmark = [pytest.mark.lab, pytest.mark.faults]


@pytest.mark.parametrize("seed", range(25), ids="seed{:02}".format)
def test_nothing_is_lost(cluster_of, seed):
    cluster = cluster_of(workers=2, resourcemanagers=2)

    survive_seed(cluster, seed)

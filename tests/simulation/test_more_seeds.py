"""The simulated runs that `make test` has and `make quick` leaves out."""

import pytest

from tests.simulation.planted import PLANTED, PlantedFault, search
from tests.simulation.test_seeds import MORE_SEEDS, ONCE_FAILED, check_seed


@pytest.mark.parametrize("seed", [seed for seed in MORE_SEEDS if seed not in ONCE_FAILED])
def test_a_seed_passes(seed):
    check_seed(seed)


def test_a_search_names_the_check_that_caught_a_planted_fault():
    assert ", not one of [" in search(PLANTED["compaction-drops-the-newest-value"]).check


def test_a_search_without_an_edit_catches_nothing():
    assert search(PlantedFault(workloads=["compaction"]), max_seeds=1).seed is None

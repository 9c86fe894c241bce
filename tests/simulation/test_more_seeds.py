"""The simulated runs that `make test` has and `make quick` leaves out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.planted import PLANTED, PlantedFault, search
from tests.simulation.run import Plan, Simulation, simulate
from tests.simulation.test_seeds import MORE_SEEDS, ONCE_FAILED, check_seed
from tests.simulation.workloads import WORKLOADS, choose_workloads


@pytest.mark.parametrize("seed", [seed for seed in MORE_SEEDS if seed not in ONCE_FAILED])
def test_a_seed_passes(seed):
    check_seed(seed)


def test_a_search_names_the_check_that_caught_a_planted_fault():
    assert ", not one of [" in search(PLANTED["compaction-drops-the-newest-value"]).check


def test_a_search_without_an_edit_catches_nothing():
    assert search(PlantedFault(workloads=["compaction"]), max_seeds=1).seed is None


def test_every_workload_gives_one_digest_under_any_hash_seed(tmp_path):
    unseen = set(WORKLOADS)
    for seed in MORE_SEEDS:
        names = {each.name for each in choose_workloads(Simulation(Plan.of(seed)))}
        if names & unseen:
            unseen -= names
            command = [sys.executable, "-m", "tests.simulation", "--seed", str(seed)]
            printed = subprocess.check_output(
                [*command, "--folder", tmp_path],
                env=os.environ | {"PYTHONHASHSEED": str(seed)},
                cwd=Path(__file__).parents[2],
            )
            assert printed.split()[-1].decode() == simulate(Plan.of(seed)).digest
    assert not unseen

"""Whole simulated runs: a fixed set of seeds, those that once failed, and the simulator itself."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.__main__ import missed_paths
from tests.simulation.disk import MemoryFile
from tests.simulation.faults import KINDS, Fault
from tests.simulation.run import Plan, Simulation, simulate
from tests.simulation.shrink import describe, shrink, write_timeline
from tests.simulation.timeline import COUNTED_PATHS
from tests.simulation.workloads import WORKLOADS, choose_workloads

QUICK_SEEDS = range(4)
MORE_SEEDS = range(4, 80)  # `make quick` leaves them out.
ONCE_FAILED = {
    29: "a replica that found no room to start anew stayed offline until a restart",
    42: "a transaction's first write at a coordinator without replicas was not retriable",
    224: "a dead process's late registration made its successor exit",
    244: "a deletion that emptied a lone leader's log was undone by the next leader",
    394: "the check for fenced producers overlooked a deposed coordinator that was stopping",
}


def check_seed(seed):
    outcome = simulate(Plan.of(seed))
    assert not outcome.failure, f"{describe(outcome)}\n{outcome.failure.traceback}"
    assert outcome.operations > 30


@pytest.mark.parametrize("seed", [*QUICK_SEEDS, *ONCE_FAILED])
def test_a_seed_passes(seed):
    check_seed(seed)


def test_the_fixed_seeds_have_every_kind_of_fault_and_every_workload():
    plans = [Plan.of(seed) for seed in (*QUICK_SEEDS, *MORE_SEEDS)]
    chosen = [each for plan in plans for each in choose_workloads(Simulation(plan))]
    assert {each.name for each in chosen} == set(WORKLOADS)
    assert {fault.kind for plan in plans for fault in plan.faults.values()} == set(KINDS)


def test_only_a_long_run_must_reach_every_path():
    counts = {"reached": 1, "missed": 0}
    assert missed_paths(counts, 300) == ["missed"]
    assert missed_paths(counts, 299) == []


def test_every_counted_path_is_listed_so_that_its_zero_shows():
    source = "".join(path.read_text() for path in Path(__file__).parent.rglob("*.py"))
    counted = re.findall(r'(?:simulation|timeline)\.count\("(.+?)"', source)
    assert set(counted) == set(COUNTED_PATHS)


def test_a_seed_has_one_digest_under_any_hash_seed_and_after_any_other_run(tmp_path):
    def last_line(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--seed", "1", "--folder", tmp_path]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        printed = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])
        return printed.decode().splitlines()[-1]

    other, digest = simulate(Plan.of(1).only([])).digest, simulate(Plan.of(1)).digest
    assert last_line("1") == last_line("2") == f"digest {digest}"
    assert other != digest


def test_a_disk_that_ignores_syncs_is_caught_and_the_schedule_shrinks(tmp_path, monkeypatch):
    def run(plan):
        return Simulation(plan, lambda simulation: [WORKLOADS["idempotent"](simulation)]).run()

    def sync_all_but_segments(file, sync=MemoryFile.sync):
        if not file.path.endswith(".log"):
            sync(file)

    faults = [Fault(2, "delay", 1, 1, 2, 0.1), Fault(6, "power_cut_of_all", 1, 1, 2, 0.5)]
    plan = Plan(0, 3, dict(enumerate(faults)))
    assert not run(plan).failure
    monkeypatch.setattr(MemoryFile, "sync", sync_all_but_segments)
    shrunk = shrink(run(plan), run)
    assert shrunk.plan == plan.only([1])
    story = write_timeline(shrunk, tmp_path).read_text()
    for part in "--seed 0 --only 1", "node2 lost its power", "FAILURE: AssertionError":
        assert part in story

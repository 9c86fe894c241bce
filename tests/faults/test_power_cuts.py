"""Power cuts, kills and failed operations, at any point, lose nothing that was promised."""

import pytest

from kbroker.errors import StartupError
from tests.faults.ledger import BrokenPromiseError
from tests.faults.scale import SCALE
from tests.faults.simulation import Simulation
from tests.faults.transactional_job import Jobs
from tests.faults.workload import RefusedError, standard_actors
from tests.support.simulated_disk import SimulatedDisk

FAULTS_PER_SEED = 10


@pytest.mark.parametrize("seed", range(12 * SCALE))
@pytest.mark.parametrize("durability", ["fsync", "os"])
def test_promises_are_kept(tmp_path, durability, seed):
    Simulation(tmp_path, seed, durability, standard_actors()).run(FAULTS_PER_SEED)


def transactional_actors():
    rolling = {"segment.ms": 100}
    compacted = rolling | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.1}
    return [Jobs("plain", rolling), Jobs("compacted", compacted)]


@pytest.mark.parametrize("seed", range(2 * SCALE))
@pytest.mark.parametrize("durability", ["fsync", "os"])
def test_transactions_stay_whole(tmp_path, durability, seed):
    Simulation(tmp_path, seed, durability, transactional_actors()).run(FAULTS_PER_SEED)


@pytest.mark.parametrize(
    ("suffix", "actors"),
    [
        (".log", standard_actors),
        (".journal", standard_actors),
        (".jsonl", standard_actors),
        ("kept-0", standard_actors),
        (".txnindex", transactional_actors),
    ],
)
def test_the_checker_notices_a_sync_that_does_nothing(tmp_path, suffix, actors):
    class LyingDisk(SimulatedDisk):
        def sync_inode(self, kind, path, inode):
            if not path.endswith(suffix):
                super().sync_inode(kind, path, inode)

    def is_caught(seed):
        folder = tmp_path / str(seed)
        folder.mkdir()
        try:
            Simulation(folder, seed, "fsync", actors(), LyingDisk).run(FAULTS_PER_SEED)
        except BrokenPromiseError:
            return True
        except (RefusedError, StartupError):
            pass  # The broker saw the damage first, which says nothing of the checker.
        return False

    assert any(map(is_caught, range(100)))

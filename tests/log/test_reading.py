"""Reads and time lookups, against a model that scans every batch."""

import random
from typing import NamedTuple

import pytest

from kbroker.config.topic import TopicConfig
from kbroker.log.checkpoint import RecoveryCheckpoint
from kbroker.log.file_cache import FileCache
from kbroker.log.log import Log
from kbroker.log.recovery import recover
from kbroker.log.time_lookup import first_at_or_after, with_largest_timestamp
from kbroker.protocol.batch import read_header
from kbroker.protocol.records import Record, build_batch
from kbroker.system.steps import unpaced
from tests.support.clock import FakeClock
from tests.support.simulated_disk import SimulatedDisk

# Nearly every batch is indexed, so that a full segment's index has three pages.
CONFIG = TopicConfig({"index.interval.bytes": "80", "segment.index.bytes": str(1200 * 8)})
BATCH_COUNT = 3000


class Stored(NamedTuple):
    base_offset: int
    timestamps: list
    data: bytes
    segment: int


class Model:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.disk = SimulatedDisk(folder)
        self.folder = folder / "t-0"
        self.log = self._new_log()
        self.log.epochs.begin(0, 0)
        self.batches = []

    def fill(self, count):
        chance = self.random
        for _ in range(count):
            around = 1000 + len(self.batches)
            times = [around + chance.randint(-40, 40) for _ in range(chance.randint(1, 3))]
            batch = build_batch([Record(None, bytes(chance.randrange(60)), t) for t in times])
            offset = self.log.append(batch, read_header(batch))
            self.batches.append(Stored(offset, times, bytes(batch), len(self.log.segments)))

    def checkpoint(self):
        unpaced(RecoveryCheckpoint.capture(self.log, 0)).store(self.disk)

    def reopen(self):
        self.log.files.close()
        self.log = self._new_log()
        recover(self.log)

    def check(self):
        for _ in range(120):
            self._check_read()
        timed = [(t, b.base_offset + i) for b in self.batches for i, t in enumerate(b.timestamps)]
        largest = max(timed)[0]
        for wanted in [0, largest, largest + 1, *self.random.sample(range(1000, largest), 60)]:
            found = unpaced(first_at_or_after(self.log, wanted))
            assert (found and found[:2]) == next((at for at in timed if at[0] >= wanted), None)
        found = unpaced(with_largest_timestamp(self.log))
        assert found[:2] == next(at for at in timed if at[0] == largest)

    def _check_read(self):
        chance = self.random
        first, stop = sorted(chance.sample(range(len(self.batches) + 1), 2))
        start, at_least_one = self.batches[first], chance.random() < 0.5
        below = self.batches[stop].base_offset if stop < len(self.batches) else self.log.end_offset
        limit = chance.choice([0, len(start.data) - 1, len(start.data), 1000, 20_000, 1 << 20])
        expected = bytearray()
        for batch in self.batches[first:stop]:
            fits = len(expected) + len(batch.data) <= limit or (at_least_one and not expected)
            if not fits or batch.segment != start.segment:
                break
            expected += batch.data
        offset = start.base_offset + chance.randrange(len(start.timestamps))
        found = self.log.read(offset, below, limit, at_least_one=at_least_one)
        assert (found.read() if found else b"") == expected
        if found:
            readable = sum(len(batch.data) for batch in self.batches[first:stop])
            assert found.is_cut_short == (found.size < readable)

    def _new_log(self):
        return Log(str(self.folder), bytes(16), CONFIG, FileCache(self.disk, 4), FakeClock())


@pytest.mark.parametrize("seed", range(2))
def test_reads_match_the_model_live_and_after_recovery(tmp_path, seed):
    model = Model(tmp_path, seed)
    model.fill(BATCH_COUNT)
    assert len(model.log.segments) > 2
    assert min(model.folder.glob("*.index")).stat().st_size > 2 * 4096
    model.check()
    model.checkpoint()
    model.fill(700)
    model.reopen()
    model.check()
    model.fill(700)
    model.check()


DAMAGES = {
    "lost": lambda data, chance: None,
    "cut short": lambda data, chance: data[: len(data) // 2 + 1],
    "garbage": lambda data, chance: chance.randbytes(len(data)),
    "zeros at the end": lambda data, chance: data + bytes(len(data) * 2),
    "a sector of zeros": lambda data, chance: data[:512] + bytes(512) + data[1024:],
    "a sector of garbage": lambda data, chance: data[:512] + chance.randbytes(512) + data[1024:],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", [".index", ".timeindex"])
def test_a_damaged_index_changes_no_answer(tmp_path, suffix, damage):
    model = Model(tmp_path, seed=3)
    model.fill(BATCH_COUNT)
    model.checkpoint()
    for path in model.folder.glob(f"*{suffix}"):
        content = DAMAGES[damage](path.read_bytes(), model.random)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content)
    model.reopen()
    model.check()

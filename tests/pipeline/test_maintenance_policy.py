"""The policy, on a model of a Delta table's folder."""

import random
from itertools import count

import pytest

from kbroker.pipeline.tables.maintenance_policy import (
    KEEP_HISTORY_S,
    TARGET_FILE_BYTES,
    LogListing,
    merge_below,
)

CHECKPOINT_INTERVAL = 10  # Delta's default.


class Folder:
    def __init__(self):
        self.live, self.unused, self.log = {}, {}, {}
        self.versions = []  # When each was committed, and its files.
        self.now_s = self.rewritten_bytes = self.vacuums = 0
        self._names = count()

    def commit(self, added, removed=()):
        for name in removed:
            del self.live[name]
            self.unused[name] = self.now_s
        self.live |= {next(self._names): size for size in added}
        version = len(self.versions)
        self.versions.append((self.now_s, set(self.live)))
        has_checkpoint = version and version % CHECKPOINT_INTERVAL == 0
        for kind in "json", "crc", *["checkpoint.parquet"] * has_checkpoint:
            self.log[f"{version:020d}.{kind}"] = self.now_s

    def maintain(self):
        cutoff_s, listing = self.now_s - KEEP_HISTORY_S, LogListing(dict(self.log))
        if listing.is_vacuum_due(cutoff_s, has_unused_files=bool(self.unused)):
            self.vacuums += 1
            self.unused = {name: at for name, at in self.unused.items() if at >= cutoff_s}
        for name in {*listing.expired(cutoff_s), *listing.old_checksums()}:
            del self.log[name]
        if limit := merge_below(self.live.values()):
            small = {name: size for name, size in self.live.items() if size < limit}
            whole, rest = divmod(sum(small.values()), TARGET_FILE_BYTES)
            self.rewritten_bytes += sum(small.values())
            self.commit([TARGET_FILE_BYTES] * whole + [rest], small)

    def files(self):
        return len(self.live) + len(self.unused) + len(self.log)

    def assert_history_is_readable(self):
        for version in reversed(range(len(self.versions))):
            committed_s, files = self.versions[version]
            assert files <= self.live.keys() | self.unused.keys()
            first = version - version % CHECKPOINT_INTERVAL
            assert not first or f"{first:020d}.checkpoint.parquet" in self.log
            assert all(f"{each:020d}.json" in self.log for each in range(first, version + 1))
            if committed_s < self.now_s - KEEP_HISTORY_S:
                return


@pytest.mark.parametrize("batch_bytes", [2_000, 100_000, 2_000_000])
@pytest.mark.parametrize("interval_s", [60, 300, 3600])
def test_1440_batches_leave_dozens_of_files(batch_bytes, interval_s):
    folder, sizes = Folder(), random.Random(1)
    for _ in range(1440):
        folder.now_s += interval_s
        folder.maintain()
        folder.commit([round(batch_bytes * sizes.uniform(0.2, 1.8))])
        folder.assert_history_is_readable()
        large = sum(size >= TARGET_FILE_BYTES // 4 for size in folder.live.values())
        assert len(folder.live) - large <= 24
        assert folder.files() - large <= 84
    assert folder.rewritten_bytes <= 5 * sum(folder.live.values())
    assert folder.vacuums <= 1440 // 8


def test_a_table_whose_every_batch_rewrites_it():
    folder = Folder()
    for _ in range(1440):
        folder.now_s += 60
        folder.maintain()
        folder.commit([1_000_000], list(folder.live))
        folder.assert_history_is_readable()
        assert folder.files() <= 60
    folder.now_s += KEEP_HISTORY_S + 1
    folder.maintain()
    assert not folder.unused


def test_large_files_are_left_alone():
    assert merge_below([TARGET_FILE_BYTES // 4] * 100) is None
    assert merge_below([1_000_000, *[1000] * 10]) == 1001

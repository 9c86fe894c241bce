"""The recovery point: an offset below which the log and its indexes are known to be on disk.

It is stored as the name of the newest producer snapshot, which is written after they are synced.
"""

import logging
import os
from functools import partial
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.log.log import Log
from kbroker.log.producer_snapshot import decode_snapshot, encode_snapshot
from kbroker.log.producer_state import ProducerStateManager
from kbroker.system.disk import Disk
from kbroker.system.group_sync import SyncJob, SyncTargets, replacing, run_alone
from kbroker.system.steps import Steps, on_thread

logger = logging.getLogger(__name__)

# The older one stands in if the newer is damaged.
_KEPT_SNAPSHOTS = 2


class RecoveryCheckpoint(NamedTuple):
    folder: str
    offset: int
    start_offset: int
    index_paths: list[str]
    leader_epochs: bytes
    snapshot: bytes
    gaps_below: int

    @classmethod
    def capture(cls, log: Log, previous_offset: int) -> Steps["RecoveryCheckpoint"]:
        """Captures the log's state as of the first step."""
        log.segments[-1].partial_index.save()
        index_paths = [path for s in log.segments_from(previous_offset) for path in s.index_paths]
        known = log.folder, log.end_offset, log.start_offset, index_paths, log.epochs.encode()
        gaps_below = log.gaps_below
        snapshot = yield from encode_snapshot(log.producers)
        return cls(*known, snapshot, gaps_below)

    def store(self, disk: Disk) -> None:
        """Blocks. The log must be synced up to `offset` first."""
        run_alone(disk, self.storing(disk))

    def storing(self, disk: Disk) -> SyncJob:
        # A lost index is rebuilt when needed.
        yield SyncTargets(list(filter(disk.exists, self.index_paths)))
        yield from self._updating(disk, file_names.LEADER_EPOCHS, self.leader_epochs)
        if self.gaps_below:
            yield from self._updating(disk, file_names.GAPS_BELOW, b"%d\n" % self.gaps_below)
        path = file_names.numbered(self.folder, self.offset, file_names.SNAPSHOT)
        yield from replacing(disk, path, self.snapshot)
        # This frees segments for removal, so the snapshot must hold their producers already.
        if self.start_offset:
            yield from self._updating(disk, file_names.START_OFFSET, b"%d\n" % self.start_offset)
        snapshots = file_names.offsets_in(disk.names_in(self.folder), file_names.SNAPSHOT)
        for offset in snapshots[:-_KEPT_SNAPSHOTS]:
            disk.remove(file_names.numbered(self.folder, offset, file_names.SNAPSHOT))

    def _updating(self, disk: Disk, name: str, content: bytes) -> SyncJob:
        path = os.path.join(self.folder, name)
        if disk.read(path) != content:
            yield from replacing(disk, path, content)


def latest_snapshot(log: Log, offsets: list[int]) -> Steps[tuple[int, ProducerStateManager]]:
    """Returns the newest usable of these snapshots with its offset, or else an empty state at 0."""
    for offset in reversed(offsets):
        if offset < log.segments[0].base_offset:
            break  # The batches since are gone, and a stale sequence would block its producer.
        content = yield from on_thread(partial(log.files.disk.read, log.snapshot_path(offset)))
        if producers := (yield from decode_snapshot(content or b"", log.producers.clock)):
            return offset, producers
        logger.warning("%s is damaged; rebuilding it from the log", log.snapshot_path(offset))
    return 0, ProducerStateManager(log.producers.clock)

"""A log in service: decides when to sync, moves the recovery point, and takes it offline."""

import asyncio
import errno
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from kbroker.config.topic import TopicConfig
from kbroker.config.value_types import LONG_MAX
from kbroker.log.batch_metadata import BatchMetadata
from kbroker.log.checkpoint import RecoveryCheckpoint
from kbroker.log.errors import CorruptLogError, IndexRebuildingError
from kbroker.log.journal import Journal
from kbroker.log.log import Log
from kbroker.log.syncer import Syncer, SyncQueue
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.clock import Timer
from kbroker.system.disk import OUT_OF_DESCRIPTORS, SHORTAGES, Disk
from kbroker.system.group_sync import SyncTargets
from kbroker.system.scheduler import Scheduler, resolve
from kbroker.system.steps import paced

logger = logging.getLogger(__name__)

# Bounds what a restart must scan when writes are synced anyway.
CHECKPOINT_INTERVAL_BYTES = 64 * 1024 * 1024


class _Extent(NamedTuple):
    start_offset: int
    open_segment: int
    end_offset: int


class PendingCheckpoint(NamedTuple):
    checkpoint: RecoveryCheckpoint
    extent: _Extent


@dataclass(eq=False, repr=False)
class DurableLog:
    log: Log
    _queue: SyncQueue
    _journal: Journal
    _scheduler: Scheduler
    _cleaning_wanted: asyncio.Event
    _on_change: Callable[[], None]  # Called when a sync ends, and when the log goes offline.

    def __post_init__(self) -> None:
        self.is_offline = False
        self.failure: OSError | None = None
        self.is_recoverable = False  # Whether it failed for want of space or descriptors.
        self.recovery_point = 0
        # Held by whatever adds or removes files in the background.
        self.maintenance_lock = asyncio.Lock()
        self._syncer = self._new_syncer()
        self._must_sync_below = self._recovered_offset = 0
        self._first_gap = 0  # It counts only while the log has a gap past the recovery point.
        self._stored_extent = self._extent()
        self._bytes_since_checkpoint = 0
        self._checkpoint_is_queued = False
        self._flush_timer: Timer | None = None
        self._indexing: set[int] = set()  # The base offsets of the segments.
        self._awaiting_progress: list[asyncio.Future[None]] = []

    @property
    def durable_offset(self) -> int:
        """The offset below which records are as durable as the topic's settings require."""
        safe_offset = self._syncer.safe_offset
        offset = safe_offset if safe_offset < self._must_sync_below else self.log.end_offset
        if self.recovery_point < self.log.gaps_below:
            return min(offset, max(self._first_gap, self.recovery_point))
        return offset

    @property
    def recoverable_offset(self) -> int:
        """How far a recovery of the files must reach. Until a checkpoint has stored them, it takes
        a gap, and a first segment that begins past zero, for the traces of a torn write."""
        log = self.log
        if not log.segments or (log.segments[0].base_offset and not self.recovery_point):
            return 0
        if self.recovery_point < log.gaps_below:
            return max(self._first_gap, self.recovery_point)
        return log.end_offset

    @property
    def is_synced(self) -> bool:
        return self._syncer.synced_offset >= self.log.end_offset

    @property
    def is_syncing(self) -> bool:
        return self._syncer.is_running or self._syncer.is_committing

    @property
    def safe_offset(self) -> int:
        """The offset below which a power cut takes nothing, whatever the topic's settings."""
        return self._syncer.safe_offset

    async def until_durable(self) -> None:
        """Waits until all that was appended is durable, or the log is offline."""
        while self.durable_offset < self.log.end_offset and not self.is_offline:
            await self._progress()

    @property
    def needs_checkpoint(self) -> bool:
        has_files = not self.is_offline and bool(self.log.segments)
        return has_files and self._extent() != self._stored_extent

    @property
    def has_urgent_checkpoint(self) -> bool:
        """Whether a gap or a segment begins past the recovery point. A sync is then not enough:
        a recovery may take either for a torn write, and compaction waits for the checkpoint."""
        newest = self._extent().open_segment
        return self.recovery_point < max(newest, self.log.gaps_below)

    @property
    def has_postponed_checkpoint(self) -> bool:
        """Whether the recovery point is still behind what the start recovered."""
        return self.recovery_point < self._recovered_offset

    def resume(self, recovery_point: int, safe_offset: int = 0) -> None:
        """Starts from a recovery. What it kept past both offsets is durable only after a `flush`
        or a `checkpoint`."""
        self.recovery_point, self._recovered_offset = recovery_point, self.log.end_offset
        self._syncer, self._must_sync_below = self._new_syncer(), self.log.end_offset
        self._syncer.safe_offset = max(recovery_point, safe_offset)
        if self._journal.files.all:
            self._syncer.enrol()
        self._stored_extent = self._extent()._replace(end_offset=self.recovery_point)

    def append(
        self, batch: memoryview, header: BatchHeader, run: list[BatchMetadata] | None = None
    ) -> int:
        log = self.log
        segment_count = len(log.segments)
        try:
            base_offset = log.append(batch, header, run)
        except OSError as error:
            raise self.fail(error) from error
        config = log.config
        if config.syncs_writes:
            self._must_sync_below = log.end_offset
            self._syncer.add(batch, base_offset)
            self._bytes_since_checkpoint += len(batch)
        elif log.end_offset - self._syncer.synced_offset >= config.flush_messages:
            self._must_sync_below = log.end_offset
            self._syncer.request(log.end_offset)
            self._bytes_since_checkpoint += len(batch)
        elif config.flush_ms != LONG_MAX and self._flush_timer is None:
            self._flush_timer = self._scheduler.call_later(config.flush_ms, self.flush)
        if (
            0 < segment_count < len(log.segments)
            or self._bytes_since_checkpoint >= CHECKPOINT_INTERVAL_BYTES
        ):
            self.queue_checkpoint()
        return base_offset

    def append_after_gap(self, batch: memoryview, header: BatchHeader) -> None:
        """Appends a compacted log's batch at its own offset. Recovery takes a new gap past the
        recovery point for a torn write, so the batch is durable only after a checkpoint."""
        if self.recovery_point >= self.log.gaps_below:
            self._first_gap = self.log.end_offset
        try:
            self.log.leave_gap(header)
        except OSError as error:
            raise self.fail(error) from error
        self.append(batch, header)
        self.queue_checkpoint()

    def reconfigure(self, config: TopicConfig) -> None:
        before = self.log.config
        self.log.reconfigure(config)
        is_stricter = config.flush_ms < before.flush_ms or config.syncs_writes > before.syncs_writes
        if is_stricter and not self.is_offline:
            if self._flush_timer:
                self._flush_timer.cancel()
            self.flush()

    def roll(self) -> None:
        try:
            self.log.roll()
        except OSError as error:
            self.fail(error)
        self.queue_checkpoint()

    def fail(self, error: Exception, passing: tuple[int, ...] = SHORTAGES) -> ApiError:
        """The one place where a disk's failure takes a log offline. Returns the API's error."""
        if not isinstance(error, OSError):
            raise error
        if error.errno not in passing and not isinstance(error, CorruptLogError):
            self._journal.files.failed.add(self.log.folder)
        if not self.is_offline or (self.is_recoverable and error.errno not in passing):
            self.is_recoverable = error.errno in passing
            end = "there is room" if self.is_recoverable else "a restart"
            logger.error("%s is offline until %s: %s", self.log.folder, end, error)
            self.failure = error
            self.retire()
            self._on_change()
        return ApiError(Error.KAFKA_STORAGE_ERROR)

    def fail_read(self, error: OSError) -> ApiError:
        if isinstance(error, IndexRebuildingError):
            if error.base_offset not in self._indexing:
                self._indexing.add(error.base_offset)
                self._scheduler.spawn(self._rebuild_index(error.base_offset))
            return ApiError(Error.KAFKA_STORAGE_ERROR)
        if error.errno in OUT_OF_DESCRIPTORS:
            return ApiError(Error.KAFKA_STORAGE_ERROR)  # The disk is fine; a retry may work.
        return self.fail(error)

    async def _rebuild_index(self, base_offset: int) -> None:
        try:
            await paced(self.log.indexing(base_offset))
        except OSError as error:
            self.fail_read(error)
        finally:
            self._indexing.remove(base_offset)

    def retire(self) -> None:
        """Stops all further work on the files."""
        self.is_offline = self.log.is_retired = True
        self._syncer.stop()
        if self._flush_timer:
            self._flush_timer.cancel()
        self._signal_progress()

    async def finish_syncing(self) -> None:
        """Call after `retire`, if the files are to be used again. Raises `OSError` if the last
        sync failed, since the next one would succeed and mean nothing."""
        while self.is_syncing:
            await self._progress()
        if error := self._syncer.failure:
            is_passing = isinstance(error, OSError) and error.errno in OUT_OF_DESCRIPTORS
            if not is_passing:
                raise OSError(errno.EIO, f"a sync failed ({error})", self.log.folder) from error

    async def checkpoint(self) -> None:
        """Moves the recovery point to the log's end, stores its start offset, and removes the
        segments before that."""
        async with self.maintenance_lock:
            if pending := await self.begin_checkpoint():
                disk = self.log.files.disk
                try:
                    await disk.threads.run(partial(pending.checkpoint.store, disk))
                except OSError as error:
                    self.fail(error)
                else:
                    await self.end_checkpoint(pending)

    async def begin_checkpoint(self) -> PendingCheckpoint | None:
        """Returns what to store, once the log is synced that far. Hold `maintenance_lock` until
        `end_checkpoint` has returned."""
        self._checkpoint_is_queued = False
        self._bytes_since_checkpoint = 0
        if not self.needs_checkpoint:
            return None
        log = self.log
        try:
            if log.start_offset == log.end_offset:
                log.roll()  # The last segment can then go too, and offsets carry on.
            # From the segment before, if that was closed right at the recovery point.
            extent = self._extent()
            checkpoint = await paced(RecoveryCheckpoint.capture(log, self.recovery_point - 1))
        except OSError as error:
            self.fail(error)
            return None
        self._syncer.request(checkpoint.offset)
        while self._syncer.synced_offset < checkpoint.offset and not self.is_offline:
            await self._progress()
        return None if self.is_offline else PendingCheckpoint(checkpoint, extent)

    async def end_checkpoint(self, stored: PendingCheckpoint) -> None:
        (checkpoint, extent), log, disk = stored, self.log, self.log.files.disk
        if log.config.is_compacted and extent.open_segment != self._stored_extent.open_segment:
            self._cleaning_wanted.set()
        has_passed_gap = self.recovery_point < log.gaps_below
        self.recovery_point, self._stored_extent = checkpoint.offset, extent
        if has_passed_gap and not self.is_offline:
            self._on_synced()
        start_offset = checkpoint.start_offset
        try:
            while not self.is_offline and (paths := log.detach_segments_below(start_offset)):
                await disk.threads.run(partial(_remove_all, disk, paths))
        except OSError as error:
            self.fail(error)

    def begin_shared_sync(self) -> SyncTargets | None:
        return self._syncer.begin_shared()

    def end_shared_sync(self, error: OSError | None) -> None:
        self._syncer.finish(error)

    def _extent(self) -> _Extent:
        log = self.log
        open_segment = log.segments[-1].base_offset if log.segments else 0
        return _Extent(log.start_offset, open_segment, log.end_offset)

    def queue_checkpoint(self) -> None:
        if not self._checkpoint_is_queued:
            self._checkpoint_is_queued = True
            self._scheduler.spawn(self.checkpoint())

    def _new_syncer(self) -> Syncer:
        # A sync that finds the disk full may have dropped pages, as any that fails.
        on_failure = partial(self.fail, passing=OUT_OF_DESCRIPTORS)
        callbacks = self._on_synced, on_failure, self._signal_progress
        return Syncer(self.log, self.recovery_point, self._queue, self._journal, *callbacks)

    def flush(self) -> None:
        self._flush_timer = None
        self._syncer.request(self.log.end_offset)

    def _on_synced(self) -> None:
        self._signal_progress()
        self._on_change()

    def _signal_progress(self) -> None:
        while self._awaiting_progress:
            resolve(self._awaiting_progress.pop(), None)

    def _progress(self) -> asyncio.Future[None]:
        self._awaiting_progress.append(asyncio.get_running_loop().create_future())
        return self._awaiting_progress[-1]


def _remove_all(disk: Disk, paths: list[str]) -> None:
    for path in paths:
        disk.remove(path)

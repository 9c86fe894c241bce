"""One pass of Kafka's log cleaner: map the dirty keys, then rewrite the segments up to there.

The pass runs on the loop in short slices, while the log is written, read, truncated or deleted.
"""

import logging
from functools import partial
from typing import Protocol, TypeVar

from kbroker.config.topic import TopicConfig
from kbroker.log import file_names
from kbroker.log.compaction_filter import CompactionFilter
from kbroker.log.compaction_marks import CompactionMarks
from kbroker.log.durable_log import DurableLog
from kbroker.log.offset_map import OffsetMap
from kbroker.log.segment import MAX_RELATIVE_OFFSET, Segment
from kbroker.log.segment_swap import raise_marks, swap_in
from kbroker.protocol.batch import CONTROL, BatchHeader, read_header
from kbroker.system.disk import SHORTAGES
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

T = TypeVar("T")

_WRITE_BYTES, _WRITE_BATCHES = 128 * 1024, 256


class _OvertakenError(Exception):
    """The log went offline, its settings changed, or retention took a segment from the pass."""


class CompactedReplica(Protocol):
    """The partition whose log is compacted. It knows who is copying that log."""

    def removable_below(self) -> int:
        """Tombstones and markers from this offset on must stay for now."""

    def note_removal(self, removed_below: int) -> None:
        """Tombstones or markers below this offset have just gone."""


class Compaction:
    def __init__(
        self,
        storage: DurableLog,
        dirty: range,
        max_map_bytes: int,
        now_ms: int,
        replica: CompactedReplica,
    ) -> None:
        """`dirty` ends where a segment starts, at or below the recovery point."""
        self._storage = storage
        self._replica = replica
        self._log = storage.log
        self._rules = _rules_of(storage.log.config)
        self._dirty = dirty
        self._pacer = Pacer()
        self._keys = OffsetMap(dirty, max_map_bytes)
        self._filter = CompactionFilter(self._log, self._keys, now_ms, replica.removable_below)

    async def run(self) -> None:
        """Raises `OSError`."""
        log, size_before = self._log, self._log.size_bytes
        try:
            await self._paced(self._map_keys())
            await self._sync_markers()
            await self._sync_folder()
            for group, end_offset in self._groups():
                await self._rewrite(group, end_offset)
            await self._store_progress()
        except _OvertakenError:
            return
        sizes = size_before, log.size_bytes
        logger.debug("compacted %s below %d: %d to %d bytes", log.folder, log.clean_offset, *sizes)

    def _map_keys(self) -> Steps[None]:
        yield from self._keys.allocate()
        for segment in self._log.segments_from(self._dirty.start):
            if segment.base_offset >= self._dirty.stop:
                break
            self._check(segment)
            for _, header, batch in segment.checked_batches(segment.position_of(self._dirty.start)):
                if not (yield from self._filter.learn(header, batch, self._dirty.start)):
                    return
                yield None
                self._check(segment)
        self._filter.mapped_below = self._dirty.stop

    async def _sync_markers(self) -> None:
        """A record replaces older ones only once its commit is on disk. If a power cut took the
        marker, the record would be aborted, and its key left with no value at all."""
        if self._filter.transactions.has_met_any and not self._storage.is_synced:
            await self._storage.checkpoint()

    async def _sync_folder(self) -> None:
        """A killed process may have left a marker's removal unsynced. If a power cut brought the
        marker back, it would commit this pass's unfinished copy."""
        disk = self._log.files.disk
        async with self._storage.maintenance_lock:
            if not self._storage.is_offline:
                await disk.threads.run(partial(disk.sync_folder, self._log.folder))
                if not disk.exists(path := self._log.path_of(file_names.CLEAN_OFFSET)):
                    # Otherwise `kbroker log verify` would report half a pass's gaps as losses.
                    await disk.threads.run(partial(disk.replace, path, b"0\n"))

    def _groups(self) -> list[tuple[list[Segment], int]]:
        """Groups adjacent segments that fit in one, and gives each group's end offset."""
        log = self._log
        groups: list[tuple[list[Segment], int]] = []
        size = 0
        for number, segment in enumerate(log.segments):
            if segment.base_offset >= self._filter.mapped_below:
                break
            end_offset = log.end_of_segment(number)
            size += segment.size
            if (
                groups
                and size <= log.config.segment_bytes
                and end_offset - groups[-1][0][0].base_offset <= MAX_RELATIVE_OFFSET
            ):
                groups[-1][0].append(segment)
                groups[-1] = groups[-1][0], end_offset
            else:
                groups.append(([segment], end_offset))
                size = segment.size
        return groups

    async def _rewrite(self, group: list[Segment], end_offset: int) -> None:
        log = self._log
        self._check(group[0])
        copy = log.new_segment(group[0].base_offset, size=0, suffix=file_names.CLEANED)
        try:
            copy.create()
            await self._paced(self._copy(group, copy))
            async with self._storage.maintenance_lock:
                self._check(group[0])
                copy.index.seal()
                copy.index.save()
                removed_below = self._filter.take_removed_below()
                await raise_marks(log, CompactionMarks(removed_below, self._dirty.stop))
                on_swapped = partial(self._replica.note_removal, removed_below)
                await swap_in(log, copy, group, end_offset, on_swapped)
        except _OvertakenError:
            await self._discard(copy)
            raise
        except OSError as error:
            # The copy may hold the space that the log needs. Once it has a marker, it must stay.
            if error.errno in SHORTAGES and not log.files.disk.exists(log.path_of(file_names.SWAP)):
                await self._discard(copy)
            raise
        finally:
            copy.forget_files()

    def _copy(self, group: list[Segment], copy: Segment) -> Steps[None]:
        pending, places = bytearray(), list[tuple[int, int, int]]()
        self._check(group[0])
        for segment in group:
            for _, header, batch in segment.checked_batches(0):
                kept = yield from self._filter.apply(header, batch)
                yield None
                self._check(group[0])
                if kept is None:
                    continue
                if kept is not batch:
                    header = read_header(kept)
                places.append((header.last_offset, header.max_timestamp, len(pending)))
                pending += kept
                if header.attributes & CONTROL:
                    self._keep_abort(copy, header)
                if len(pending) >= _WRITE_BYTES or len(places) >= _WRITE_BATCHES:
                    copy.append_run(memoryview(pending), places)
                    pending, places = bytearray(), []
        if places:
            copy.append_run(memoryview(pending), places)

    def _keep_abort(self, copy: Segment, marker: BatchHeader) -> None:
        if aborted := self._filter.transactions.abort_of(marker):
            copy.aborts.append(aborted)

    async def _discard(self, copy: Segment) -> None:
        """Removes an unfinished copy. If the log is offline, recovery removes it instead."""
        disk = self._log.files.disk
        copy.forget_files()
        async with self._storage.maintenance_lock:
            for path in [] if self._storage.is_offline else copy.paths:
                await disk.threads.run(partial(disk.remove, path))

    async def _store_progress(self) -> None:
        log, disk = self._log, self._log.files.disk
        log.clean_offset = self._filter.mapped_below
        # A later run may have the codec, and must then map that batch's keys.
        unopened = self._filter.first_unopened
        content = b"%d\n" % (log.clean_offset if unopened is None else unopened)
        async with self._storage.maintenance_lock:
            if not self._storage.is_offline:
                path = log.path_of(file_names.CLEAN_OFFSET)
                await disk.threads.run(partial(disk.replace, path, content))

    async def _paced(self, steps: Steps[T]) -> T:
        await self._pacer.breathe()
        return await paced(steps, self._log.files.disk.threads, self._pacer)

    def _check(self, segment: Segment) -> None:
        """Segments leave only from the front, so a group is whole if its first is there."""
        if self._storage.is_offline or segment.base_offset < self._log.segments[0].base_offset:
            raise _OvertakenError
        if _rules_of(self._log.config) != self._rules:
            raise _OvertakenError


def _rules_of(config: TopicConfig) -> tuple[bool, int, int]:
    """The settings that decide which records may go."""
    return config.is_compacted, config.min_compaction_lag_ms, config.delete_retention_ms

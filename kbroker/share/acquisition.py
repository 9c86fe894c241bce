"""Chooses what one ShareFetch acquires from one share-partition. It changes no state."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import inf

from kbroker.config.group import GroupConfig
from kbroker.log.aborted_transactions import is_aborted
from kbroker.log.log import Log
from kbroker.log.segment import Segment, SegmentSlice
from kbroker.protocol.batch import CONTROL, BatchHeader
from kbroker.protocol.messages.share_fetch import AcquiredRecords
from kbroker.share.in_flight_records import MAX_IN_FLIGHT, InFlightRecords
from kbroker.share.tag_filter import TagFilter
from kbroker.system.disk import FileRegion

_MAX_SKIPPED = 2000  # Offsets in one attempt, which bounds how long it holds the loop.
_MAX_SCANNED_BYTES = 1024 * 1024


@dataclass(slots=True)
class AcquireLimits:
    """What is left of a fetch's limits."""

    records: int
    bytes: int
    run_length: int
    is_exact: bool  # Otherwise a whole batch is acquired, even past `records`.
    has_any: bool = False  # The first batch goes out whatever its size.
    quota_bytes: float = inf  # Not even the first batch may pass this.
    over_quota_bytes: int = 0  # The size of the first batch that the quota held back.


class Acquisition:
    def __init__(
        self,
        in_flight: InFlightRecords,
        log: Log,
        config: GroupConfig,
        limits: AcquireLimits,
        tags: TagFilter,
    ) -> None:
        self._tags = tags
        self.runs: list[AcquiredRecords] = []
        self.compacted: list[int] = []  # Available offsets that compaction has removed.
        self.end_offset = in_flight.end_offset
        self._slices: list[SegmentSlice] = []
        self._in_flight, self._log, self._config, self._limits = in_flight, log, config, limits

    def fill(self, below_offset: int) -> None:
        if self._acquire_available(below_offset) and self.end_offset < below_offset:
            self._acquire_new(below_offset)

    def load(self) -> bytes | FileRegion:
        if len(self._slices) == 1:
            return self._slices[0].for_sending()
        return b"".join(each.read() for each in self._slices)

    def _acquire_available(self, below_offset: int) -> bool:
        """Returns whether new records may follow. As in Kafka, a record that keeps failing is sent
        in ever smaller batches, and alone on its last attempt, so that it fails no others."""
        limits, limit = self._limits, self._config.delivery_limit
        throttle_from, count, max_count = max(2, (limit + 1) // 2), 0, None
        last_offset = -1  # Of the current batch.
        for offset in self._in_flight.available:
            entry = self._in_flight.entries[offset]
            is_last_attempt = entry.delivery_count + 1 >= limit > 2
            if max_count is None and entry.delivery_count >= throttle_from:
                if count:
                    return False
                halvings = entry.delivery_count - throttle_from + 1
                max_count = 1 if is_last_attempt else max(1, entry.size >> halvings)
            if count and (count == max_count or is_last_attempt):
                return False
            is_full = limits.records <= 0 and (limits.is_exact or offset > last_offset)
            if is_full or offset >= below_offset:
                return False
            if offset > last_offset:
                found = next(self._log.walk(offset, waits=False), None)
                if found is None or found[2].base_offset > offset:
                    self.compacted.append(offset)
                    continue
                if not self._add_batch(*found):
                    return False
                last_offset = found[2].last_offset
            self._add_run(range(offset, offset + 1), entry.delivery_count + 1, may_extend=True)
            count += 1
        return max_count is None

    def _acquire_new(self, below_offset: int) -> None:
        limits, skipped, fresh = self._limits, 0, len(self.runs)
        capacity = self._in_flight.capacity(self._config)
        max_scanned = self._tags.scanned_bytes + _MAX_SCANNED_BYTES
        for segment, position, header in self._log.walk(self.end_offset, waits=False):
            max_count = min(capacity, limits.records)
            if max_count <= 0 or header.base_offset >= below_offset or skipped >= _MAX_SKIPPED:
                return
            if self._tags.scanned_bytes > max_scanned:
                return
            end_offset = header.last_offset + 1
            offered = range(max(header.base_offset, self.end_offset), end_offset)
            wanted = self._wanted(segment, position, header, offered)
            if wanted is None:
                return
            if first := next(wanted, None):
                wanted = chain((first,), wanted)
                if not self._add_batch(segment, position, header):
                    return
            max_count = max_count if limits.is_exact else MAX_IN_FLIGHT
            skipped += len(offered)
            for offsets in wanted:
                if taken := offsets[:max_count]:
                    last = self.runs[-1] if self.runs[fresh:] else None
                    length = last.last_offset - last.first_offset + 1 if last else 0
                    is_short = limits.is_exact or length < limits.run_length
                    self._add_run(taken, 1, may_extend=bool(last) and is_short)
                max_count -= len(taken)
                capacity -= len(taken)
                skipped -= len(taken)
                if len(taken) < len(offsets):
                    self.end_offset = offsets[len(taken)]
                    return
            self.end_offset = end_offset

    def _wanted(
        self, segment: Segment, position: int, header: BatchHeader, offered: range
    ) -> Iterator[range] | None:
        """The runs that the group receives, or None while the tag filter scans the batch."""
        tags = self._config.tags
        if self._config.reads_committed and is_aborted(self._log, header):
            return iter(())
        if not tags:
            return iter((offered,))  # Markers too, which clients acknowledge as gaps.
        if header.attributes & CONTROL:
            return iter(())
        return self._tags.runs_from(offered.start, segment, position, header, tags)

    def _add_batch(self, segment: Segment, position: int, header: BatchHeader) -> bool:
        """Returns whether the batch fits within the limits."""
        limits, last = self._limits, self._slices[-1] if self._slices else None
        distance = position - last.position if last and last.segment is segment else None
        if last and distance is not None and distance < last.size:
            return True  # Some of its records are acquired already.
        if limits.has_any and header.size > limits.bytes:
            return False
        if header.size > limits.quota_bytes:
            limits.over_quota_bytes = limits.over_quota_bytes or header.size
            return False
        limits.quota_bytes -= header.size
        limits.has_any, limits.bytes = True, limits.bytes - header.size
        if last and distance == last.size:
            self._slices[-1] = SegmentSlice(segment, last.position, last.size + header.size, False)
        else:
            self._slices.append(SegmentSlice(segment, position, header.size, False))
        return True

    def _add_run(self, offsets: range, delivery_count: int, *, may_extend: bool) -> None:
        self._limits.records -= len(offsets)
        last = self.runs[-1] if may_extend and self.runs else None
        if last and (last.last_offset + 1, last.delivery_count) == (offsets[0], delivery_count):
            last.last_offset = offsets[-1]
        else:
            self.runs.append(AcquiredRecords(offsets[0], offsets[-1], delivery_count))

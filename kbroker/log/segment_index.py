"""A segment's offset index and time index, kept in step. Both can be rebuilt from the log."""

from collections.abc import Callable, Iterator
from itertools import dropwhile

from kbroker.log import offset_index, time_index
from kbroker.log.errors import CorruptLogError
from kbroker.log.file_cache import FileCache
from kbroker.protocol.batch import NO_TIMESTAMP, BatchHeader

# Yields the position and header of each batch of the segment, from a position on.
Walk = Callable[[int], Iterator[tuple[int, BatchHeader]]]


class SegmentIndex:
    def __init__(self, files: FileCache, paths: list[str], base_offset: int, walk: Walk) -> None:
        self._base_offset = base_offset
        self._walk = walk
        self._offsets = offset_index.OffsetIndex(files, paths[0])
        self._times = time_index.TimeIndex(files, paths[1])
        self.clear()

    def clear(self) -> None:
        self._offsets.clear()
        self._times.clear()
        self.max_timestamp = self._indexed_timestamp = NO_TIMESTAMP
        self.max_timestamp_offset = self._base_offset  # The last offset of the batch that has it.
        self.last_position = 0
        self._offsets_bytes = self._times_bytes = 0
        self.size_bytes = 0  # Of the larger file.

    def load(self, below_offset: int) -> None:
        """Loads the entries below that offset if the log confirms them, and otherwise loads
        none. The caller adds the batches from `last_position` on."""
        self.clear()
        if below_offset <= self._base_offset:
            return
        self._offsets.load(below_offset - self._base_offset)
        last = self._offsets.last()
        if last is None:
            return
        self._times.load(last[0])
        if self._times:
            self.max_timestamp, offset = self._times[len(self._times) - 1]
            self.max_timestamp_offset = self._base_offset + offset
        self._indexed_timestamp = self.max_timestamp
        self.last_position = last[1]
        self._offsets_bytes = len(self._offsets) * offset_index.ENTRY_BYTES
        self._times_bytes = len(self._times) * time_index.ENTRY_BYTES
        self.size_bytes = max(self._offsets_bytes, self._times_bytes)
        if not self._matches_log(last):
            self.clear()

    def add(self, last_offset: int, max_timestamp: int, position: int, interval_bytes: int) -> None:
        if max_timestamp > self.max_timestamp:
            self.max_timestamp = max_timestamp
            self.max_timestamp_offset = last_offset
        if position - self.last_position > interval_bytes:
            self._offsets.append(last_offset - self._base_offset, position)
            self.last_position = position
            self._offsets_bytes += offset_index.ENTRY_BYTES
            if self.max_timestamp > self._indexed_timestamp:
                self._index_max_timestamp()
            self.size_bytes = max(self._offsets_bytes, self._times_bytes)

    def add_run(self, places: list[tuple[int, int, int]], start: int, interval_bytes: int) -> None:
        """Adds batches whose positions count from `start`. Most of them change nothing."""
        for last_offset, timestamp, position in places:
            position += start
            if timestamp > self.max_timestamp or position - self.last_position > interval_bytes:
                self.add(last_offset, timestamp, position, interval_bytes)

    def seal(self) -> None:
        """Ends the time index with the segment's largest timestamp, as Kafka does."""
        if self.max_timestamp > self._indexed_timestamp:
            self._index_max_timestamp()

    def save(self) -> None:
        self._offsets.save()
        self._times.save()

    def entry_before_offset(self, offset: int) -> tuple[int, int] | None:
        """The last offset and position of a batch from which a walk reaches `offset` soon."""
        return self._absolute(self._offsets.at_or_before_offset(offset - self._base_offset))

    def entry_before_position(self, position: int) -> tuple[int, int] | None:
        return self._absolute(self._offsets.at_or_before_position(position))

    def entry_before_timestamp(self, timestamp: int) -> tuple[int, int] | None:
        """Returns an entry such that no earlier batch reaches `timestamp`."""
        entries = self._times.entries_around(timestamp)
        if not all(self._has_batch(self._base_offset + offset, at) for at, offset in entries):
            return None  # A damaged entry could make the walk start past the answer.
        if not entries or entries[-1][0] < timestamp:
            return self._absolute(self._offsets.last())
        return self._absolute(self._offsets.at_or_before_offset(entries[-1][1] - 1))

    def _absolute(self, entry: tuple[int, int] | None) -> tuple[int, int] | None:
        return entry and (self._base_offset + entry[0], entry[1])

    def _index_max_timestamp(self) -> None:
        self._indexed_timestamp = self.max_timestamp
        self._times.append(self.max_timestamp, self.max_timestamp_offset - self._base_offset)
        self._times_bytes += time_index.ENTRY_BYTES

    def _matches_log(self, last: tuple[int, int]) -> bool:
        try:
            _, header = next(self._walk(last[1]))
            if last[1] == 0 or header.last_offset != self._base_offset + last[0]:
                return False
            if header.max_timestamp > self.max_timestamp or not self._times:
                return header.max_timestamp <= self.max_timestamp
        except (CorruptLogError, StopIteration):
            return False
        return self._has_batch(self.max_timestamp_offset, self.max_timestamp)

    def _has_batch(self, last_offset: int, max_timestamp: int) -> bool:
        _, start = self.entry_before_offset(last_offset) or (0, 0)
        batches = dropwhile(lambda at: at[1].last_offset < last_offset, self._walk(start))
        try:
            _, header = next(batches)
        except (CorruptLogError, StopIteration):
            return False
        return (header.last_offset, header.max_timestamp) == (last_offset, max_timestamp)

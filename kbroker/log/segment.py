"""A log segment: one `.log` file of batches, stored exactly as consumers get them."""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.log.errors import CorruptLogError, IndexRebuildingError
from kbroker.log.file_cache import FileCache
from kbroker.log.segment_index import SegmentIndex
from kbroker.log.transaction_index import TransactionIndex
from kbroker.protocol.batch import HEADER_BYTES, MAGIC, BatchHeader, checksum, read_header
from kbroker.system.disk import File, FileRegion
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)

MAX_RELATIVE_OFFSET = 2**31 - 1
# Below this, reading the bytes and sending them with their header beats `sendfile`.
MIN_SENDFILE_BYTES = 32 * 1024
_WALK_CHUNK_BYTES = 4096 + HEADER_BYTES
_SCAN_CHUNK_BYTES = 256 * 1024  # It stays in the CPU's cache while it is scanned.
_MAX_KNOWN_POSITIONS = 64
# A lookup walks the headers of one interval in one step, whatever `index.interval.bytes` says.
MAX_INDEX_INTERVAL_BYTES = 64 * 1024
# More than one interval can hold, so a sound index is complete after one step.
_BATCHES_INDEXED_PER_STEP = MAX_INDEX_INTERVAL_BYTES // HEADER_BYTES + 2


class Segment:
    def __init__(
        self,
        files: FileCache,
        folder: str,
        base_offset: int,
        size: int,
        index_interval_bytes: int,
        suffix: str = "",
    ) -> None:
        self.base_offset = base_offset
        self.size = size
        stem = file_names.numbered(folder, base_offset, "")
        self.paths = [stem + kind + suffix for kind in file_names.SEGMENT_FILES]
        *self.index_paths, self.path = self.paths
        self.index_interval_bytes = index_interval_bytes
        self.aborts = TransactionIndex(files, self.index_paths[-1])
        self.files = files
        # Where recent reads ended, since that is where the next ones start.
        self._known_positions: dict[int, int] = {}
        # Where the batches begin that the index has yet to be given, or None if it is complete.
        self._unindexed: int | None = 0 if size else None
        self._rebuilt_from = 0

    @cached_property
    def partial_index(self) -> SegmentIndex:
        """Loaded on first use, so that start-up does not grow with the number of segments. During
        a rebuild it is a true index of the segment's first batches only."""
        index = self._new_index()
        if self.size:
            self.partial_index = index  # A report of damage looks at it.
            try:
                index.load(self.base_offset + MAX_RELATIVE_OFFSET + 1)
            except OSError:
                del self.partial_index
                raise
            self._unindexed = self._rebuilt_from = index.last_position
        return index

    @property
    def index(self) -> SegmentIndex:
        """The complete index. This finishes a rebuild at once, so run `indexing` before."""
        while not self._extend_index():
            pass
        return self.partial_index

    def indexing(self, offset: int = 0) -> Steps[None]:
        """Completes the index, and rebuilds it if its entry for `offset` is wrong."""
        for _ in range(2):
            while not self._extend_index():
                yield None
            try:
                self.position_of(offset, waits=False)
            except IndexRebuildingError:
                yield None
            else:
                return

    @cached_property
    def first_timestamp(self) -> int:
        """The first batch's maximum timestamp. The segment must not be empty."""
        return next(self.walk(0))[1].max_timestamp

    def load_index_below(self, offset: int) -> None:
        """Loads a part of the index for recovery, which adds later batches as it checks them."""
        self.partial_index, self._unindexed = self._new_index(), None
        self.partial_index.load(offset)

    def create(self) -> None:
        for path in reversed(self.paths):
            if path == self.path:
                self.files.get(path, create=True)
                continue
            # The indexes are not used for a while, and would push other logs out of the cache.
            with closing(self.files.disk.open(path, create=True)) as file:
                # A power cut can take a segment and leave its indexes for the next one to adopt.
                if file.size():
                    file.truncate(0)

    def forget_files(self) -> None:
        for path in self.paths:
            self.files.forget(path)

    def append(self, batch: bytes | memoryview, last_offset: int, max_timestamp: int) -> None:
        self.files.get(self.path).write(self.size, batch)
        if self._unindexed is None:
            self.partial_index.add(last_offset, max_timestamp, self.size, self.index_interval_bytes)
        self.size += len(batch)

    def append_run(self, batches: memoryview, places: list[tuple[int, int, int]]) -> None:
        """`places` has each batch's last offset, largest timestamp and position among them."""
        self.files.get(self.path).write(self.size, batches)
        index = self.partial_index
        if self._unindexed is None:
            index.add_run(places, self.size, self.index_interval_bytes)
        self.size += len(batches)

    def read(self, position: int, size: int) -> bytes:
        data = self.files.get(self.path).read(position, size)
        if len(data) < size:
            raise self._damage(position + len(data), "the file ends early")
        return data

    def walk(self, position: int) -> Iterator[tuple[int, BatchHeader]]:
        """Yields the position and header of each batch from `position` on."""
        chunk, chunk_position = b"", position
        while position < self.size:
            if position + HEADER_BYTES > chunk_position + len(chunk):
                chunk_position = position
                chunk = self.files.get(self.path).read(position, _WALK_CHUNK_BYTES)
                if len(chunk) < HEADER_BYTES:
                    raise self._damage(position, "a batch's header is cut short")
            header = read_header(chunk, position - chunk_position)
            size = header.size
            if header.magic != MAGIC or size < HEADER_BYTES or position + size > self.size:
                raise self._damage(position, "there is no whole batch")
            yield position, header
            position += size

    def checked_batches(self, position: int) -> Iterator[tuple[int, BatchHeader, memoryview]]:
        """Like `walk`, with each batch's bytes. A batch that fails its CRC is damage."""
        chunk, start = memoryview(b""), 0
        while (left := self.size - position) > 0:
            if len(chunk) - start < HEADER_BYTES:
                chunk, start = memoryview(self.read(position, min(left, _SCAN_CHUNK_BYTES))), 0
            header = read_header(chunk, start) if left >= HEADER_BYTES else BatchHeader()
            size = header.size
            if header.magic != MAGIC or not HEADER_BYTES <= size <= left:
                raise self._damage(position, "there is no whole batch")
            if len(chunk) - start < size:
                wanted = min(left, max(size, _SCAN_CHUNK_BYTES))
                chunk, start = memoryview(self.read(position, wanted)), 0
            batch = chunk[start : start + size]
            if checksum(batch) != header.crc:
                raise self._damage(position, "a batch fails its CRC")
            yield position, header, batch
            position, start = position + size, start + size

    def walk_from_offset(self, offset: int) -> Iterator[tuple[int, BatchHeader]]:
        return self.walk(self.position_of(offset))

    def walk_from_timestamp(self, timestamp: int) -> Iterator[tuple[int, BatchHeader]]:
        """Starts at or a little before the first batch that reaches `timestamp`."""
        return self._walk_from_entry(lambda index: index.entry_before_timestamp(timestamp))

    def position_of(self, offset: int, *, waits: bool = True) -> int:
        """Finds the batch that holds `offset`, or else the next one, or else the end. Unless it
        `waits`, it raises `IndexRebuildingError` in place of a long rebuild."""
        if offset <= self.base_offset:
            return 0
        known = self._known_positions.get(offset)
        if known is not None:
            return known
        for position, header in self._walk_from_entry(
            lambda i: i.entry_before_offset(offset), waits
        ):
            if header.last_offset >= offset:
                self.remember_position(offset, position)
                return position
        return self.size

    def end_of_batches(self, start: int, max_bytes: int, *, at_least_one: bool, waits: bool) -> int:
        """Returns the end position of the whole batches that fit in `max_bytes` from `start`."""
        limit = start + max_bytes
        if max_bytes < _WALK_CHUNK_BYTES:
            batches = self.walk(start)
        else:
            batches = self._walk_from_entry(lambda index: index.entry_before_position(limit), waits)
        for position, header in batches:
            if position + header.size > limit:
                if position == start and at_least_one:
                    return start + header.size
                self.remember_position(header.base_offset, position)
                return position
        return self.size

    def remember_position(self, offset: int, position: int) -> None:
        if len(self._known_positions) >= _MAX_KNOWN_POSITIONS:
            self._known_positions.clear()
        self._known_positions[offset] = position

    def _damage(self, position: int, problem: str) -> CorruptLogError:
        """The error names the offset that the intact batches before `position` lead up to."""
        problem += "; see 'kbroker log verify'"
        offset, at, file = self.base_offset, 0, self.files.get(self.path)
        index = vars(self).get("partial_index")
        if index and (entry := index.entry_before_position(position - 1)):
            offset, at = entry[0], entry[1]
        while at < position and len(data := file.read(at, HEADER_BYTES)) == HEADER_BYTES:
            header = read_header(data)
            if header.magic != MAGIC or not HEADER_BYTES <= header.size <= position - at:
                break
            offset, at = header.last_offset + 1, at + header.size
        return CorruptLogError(self.path, position, problem, offset)

    def _walk_from_entry(
        self, look_up: Callable[[SegmentIndex], tuple[int, int] | None], waits: bool = True
    ) -> Iterator[tuple[int, BatchHeader]]:
        """Never trusts an index entry that the log does not confirm."""
        for _ in range(2):
            while self._unindexed is not None and not self._extend_index():
                if not waits:
                    raise IndexRebuildingError(self.path, self.base_offset)
            entry = look_up(self.partial_index)
            if entry is None:
                break
            batches = self.walk(entry[1])
            try:
                first = next(batches)
                if first[1].last_offset == entry[0]:
                    return chain([first], batches)
            except (CorruptLogError, StopIteration):
                pass
            self.partial_index.clear()
            self._unindexed = self._rebuilt_from = 0
        return self.walk(0)

    def _new_index(self) -> SegmentIndex:
        return SegmentIndex(self.files, self.index_paths, self.base_offset, self.walk)

    def _extend_index(self) -> bool:
        """Adds some of the batches after the last entry, and returns whether that was all. They
        are few, unless the files were lost or wrong."""
        index, interval_bytes = self.partial_index, self.index_interval_bytes
        if self._unindexed is None:
            return True
        for position, header in islice(self.walk(self._unindexed), _BATCHES_INDEXED_PER_STEP):
            index.add(header.last_offset, header.max_timestamp, position, interval_bytes)
            self._unindexed = position + header.size
        if self._unindexed < self.size:
            return False
        if index.last_position != self._rebuilt_from:
            logger.info("rebuilt the indexes of %s from position %d", self.path, self._rebuilt_from)
            index.save()
        self._unindexed = None
        return True


class SegmentSlice(NamedTuple):
    """Whole batches of one segment, not read yet."""

    segment: Segment
    position: int
    size: int
    is_cut_short: bool  # Whether a limit or the segment's end kept out batches that are readable.

    def read(self) -> bytes:
        return self.segment.read(self.position, self.size)

    def for_sending(self) -> bytes | FileRegion:
        if self.size < MIN_SENDFILE_BYTES or not self.segment.files.may_pin:
            return self.segment.read(self.position, self.size)
        return FileRegion(self.segment.files.get(self.segment.path), self.position, self.size)


def sync_batches(file: File) -> None:
    """Blocks. Even on a full disk, a failed sync is no shortage: it must not be retried."""
    try:
        file.sync()
    except OSError as error:
        raise OSError(errno.EIO, f"a sync failed ({error.strerror})", file.path) from error

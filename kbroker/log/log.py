"""One partition's log: segments that are appended at the end and deleted from the start."""

import os
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter

from kbroker.config.topic import TopicConfig
from kbroker.log import file_names
from kbroker.log.batch_metadata import BatchMetadata, stamp_run
from kbroker.log.compaction_marks import CompactionMarks
from kbroker.log.errors import CorruptLogError
from kbroker.log.file_cache import FileCache
from kbroker.log.leader_epochs import LeaderEpochCache
from kbroker.log.producer_state import ProducerStateManager
from kbroker.log.segment import MAX_INDEX_INTERVAL_BYTES, MAX_RELATIVE_OFFSET, Segment, SegmentSlice
from kbroker.log.topic_id_file import write_topic_id
from kbroker.protocol.batch import CONTROL, BatchHeader, read_header, stamp
from kbroker.protocol.markers import read_marker
from kbroker.system.clock import Clock
from kbroker.system.steps import Steps

_BASE_OFFSET = attrgetter("base_offset")
_MAX_DETACHED_SEGMENTS = 32


class Log:
    """Writes reach the operating system here; `Syncer` makes them durable.

    Any method may raise `OSError`, after which the log must not be written to again.
    """

    def __init__(
        self, folder: str, topic_id: bytes, config: TopicConfig, files: FileCache, clock: Clock
    ) -> None:
        self.folder = folder
        self.topic_id = topic_id
        self.config = config
        self.files = files
        self.segments: list[Segment] = []  # The first write makes a segment, and the folder.
        self.start_offset = 0
        self.end_offset = 0
        self.clean_offset = 0  # Compaction has passed the records below it.
        self.gaps_below = 0  # The end of the last batch that was copied in behind a gap.
        self.marks = CompactionMarks()
        self.last_abort_offset = -1  # No abort marker that hides records lies past it.
        self.producers = ProducerStateManager(clock)
        self.epochs = LeaderEpochCache()
        self.is_retired = False  # Its files may then be another log's.
        self._clock = clock
        self.rolled_at_ms = clock.now_ms()
        self._jitter = zlib.crc32(os.fsencode(folder)) / 2**32  # Differs between partitions.

    @property
    def size_bytes(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def _index_interval_bytes(self) -> int:
        return min(self.config.index_interval_bytes, MAX_INDEX_INTERVAL_BYTES)

    def reconfigure(self, config: TopicConfig) -> None:
        self.config = config
        if self.segments:
            self.segments[-1].index_interval_bytes = self._index_interval_bytes

    def append(
        self, batch: memoryview, header: BatchHeader, run: list[BatchMetadata] | None = None
    ) -> int:
        """Stamps the batch with the next offset, which it returns, and the latest epoch. With
        `run`, `batch` holds all of those batches: of the same producer, and no markers."""
        if run and len(run) > 1:
            return self._append_run(batch, header, run)
        base_offset = self.end_offset
        last_offset, timestamp = base_offset + header.last_offset_delta, header.max_timestamp
        if not self.segments or self._must_roll(len(batch), last_offset, timestamp):
            self.roll()
        stamp(batch, base_offset, self.epochs.latest)
        self.segments[-1].append(batch, last_offset, timestamp)
        self.end_offset = last_offset + 1
        if header.producer_id >= 0:
            self.note_producer(self.segments[-1], header, base_offset, batch)
        return base_offset

    def _append_run(self, batches: memoryview, first: BatchHeader, run: list[BatchMetadata]) -> int:
        """Appends the batches with one write, unless the segment must roll among them."""
        first_offset = self.end_offset
        places, end_offset, newest_ms = stamp_run(batches, run, first_offset, self.epochs.latest)
        has_begun = self.segments and self.segments[-1].size
        if not has_begun or self._must_roll(len(batches), end_offset - 1, newest_ms):
            for _, _, position in places:
                header = read_header(batches, position)
                self.append(batches[position : position + header.size], header)
            return first_offset
        self.segments[-1].append_run(batches, places)
        if first.producer_id >= 0:
            self.producers.note_run(first, run, first_offset)
        self.end_offset = end_offset
        return first_offset

    def note_producer(
        self, segment: Segment, header: BatchHeader, base_offset: int, batch: bytes | memoryview
    ) -> None:
        """`batch` is looked at only if it is a marker."""
        if not header.attributes & CONTROL:
            self.producers.note(header, base_offset)
            return
        marker = read_marker(batch)
        if aborted := self.producers.end_transaction(marker, base_offset, header.max_timestamp):
            segment.aborts.append(aborted)
            self.last_abort_offset = base_offset

    def roll(self) -> None:
        """Starts a new segment, unless the last one is still empty."""
        if not self.segments:
            if not self.files.disk.exists(self.folder):
                self.files.disk.make_folder(self.folder)
            write_topic_id(self.files.disk, self.folder, self.topic_id)
        elif self.segments[-1].size:
            self.segments[-1].partial_index.seal()
            self.segments[-1].partial_index.save()
        else:
            return
        self._add_segment()

    def leave_gap(self, header: BatchHeader) -> None:
        """Moves the end to where this batch of another log begins. Append the batch at once."""
        if not self.segments or self._must_roll(header.size, self.end_offset, header.max_timestamp):
            self.roll()
        self.end_offset, self.gaps_below = header.base_offset, header.last_offset + 1
        last = self.segments[-1]
        if not last.size and header.last_offset - last.base_offset > MAX_RELATIVE_OFFSET:
            self._add_segment()

    def _add_segment(self) -> None:
        segment = self.new_segment(self.end_offset, size=0)
        segment.create()
        self.segments.append(segment)
        self.rolled_at_ms = self._clock.now_ms()

    def begin_at(self, offset: int) -> None:
        """Sets the start offset of an empty log that is to be a copy of another."""
        assert not self.end_offset
        for segment in self.segments:
            segment.forget_files()
            for path in reversed(segment.paths):
                self.files.disk.remove(path)
        self.segments.clear()
        self.start_offset = self.end_offset = offset
        try:
            self.roll()
        except OSError:
            # No file has the offset, so a recovery would take it for records that were lost.
            self.start_offset = self.end_offset = 0
            raise

    def new_segment(self, base_offset: int, size: int, suffix: str = "") -> Segment:
        interval_bytes = self._index_interval_bytes
        return Segment(self.files, self.folder, base_offset, size, interval_bytes, suffix)

    def read(
        self,
        offset: int,
        below_offset: int,
        max_bytes: int,
        *,
        at_least_one: bool = True,
        waits: bool = True,
    ) -> SegmentSlice | None:
        """Finds whole batches of one segment, from the one that holds `offset` or follows it.

        `below_offset` must be where a batch starts, or the end of the log. Unless it `waits`,
        it raises `IndexRebuildingError` in place of a long rebuild.
        """
        if offset >= below_offset or (max_bytes <= 0 and not at_least_one):
            return None
        for number in range(self._segment_number(offset), len(self.segments)):
            segment = self.segments[number]
            start, end = segment.position_of(offset, waits=waits), segment.size
            segment_end_offset = self.end_of_segment(number)
            is_cut_short = segment_end_offset < below_offset
            if below_offset < segment_end_offset:
                end = segment.position_of(below_offset, waits=waits)
            elif segment is self.segments[-1]:
                segment.remember_position(self.end_offset, end)
            if end - start > max_bytes:
                is_cut_short = True
                end = segment.end_of_batches(
                    start, max(max_bytes, 0), at_least_one=at_least_one, waits=waits
                )
            if start < segment.size:
                return (
                    SegmentSlice(segment, start, end - start, is_cut_short) if start < end else None
                )
        # Compaction keeps the last batch, so this is no gap of its making. A reader would spin.
        segment = self.segments[self._segment_number(offset)]
        problem = f"it ends before offset {offset}, but the log goes on to {self.end_offset}"
        raise CorruptLogError(segment.path, segment.size, problem)

    def indexing(self, offset: int) -> Steps[None]:
        """Completes the index of the segment that holds `offset`, so that no lookup there has to.
        It ends early if the log is retired."""
        while self.segments and not self.is_retired:
            segment = self.segment_with(offset)
            for _ in segment.indexing(offset):
                yield None
                if self.is_retired or self.segment_with(offset) is not segment:
                    break  # Its paths may name other files by now.
            else:
                return

    def indexed_from(self, offset: int) -> Steps[int]:
        """Runs `indexing` for `offset` or, if that is later, the log's start. Returns which."""
        while True:
            yield from self.indexing(offset := max(offset, self.start_offset))
            if offset >= self.start_offset:
                return offset

    def walk(
        self, offset: int, *, waits: bool = True
    ) -> Iterator[tuple[Segment, int, BatchHeader]]:
        """Yields each batch's segment, position and header, from the one that holds `offset`."""
        for segment in self.segments_from(offset):
            for position, header in segment.walk(segment.position_of(offset, waits=waits)):
                yield segment, position, header

    def segments_from(self, offset: int) -> list[Segment]:
        return self.segments[self._segment_number(offset) :]

    def segment_with(self, offset: int) -> Segment:
        return self.segments[self._segment_number(offset)]

    def end_of_segment(self, number: int) -> int:
        is_last = number + 1 == len(self.segments)
        return self.end_offset if is_last else self.segments[number + 1].base_offset

    def end_of(self, segment: Segment) -> int:
        return self.end_of_segment(self._segment_number(segment.base_offset))

    def advance_start(self, offset: int) -> None:
        if offset > self.start_offset:
            self.start_offset = offset
            # An emptied log keeps its last batch's epoch, which shows a leader whose history it is.
            self.epochs.drop_before(min(offset, self.end_offset - 1))

    def detach_segments_below(self, offset: int) -> list[str]:
        """Detaches the first few segments that end at or before `offset`, so call it until it
        returns nothing. Returns their files' paths."""
        count = min(self._segment_number(offset), _MAX_DETACHED_SEGMENTS)
        detached, self.segments = self.segments[:count], self.segments[count:]
        for segment in detached:
            segment.forget_files()
        return [path for segment in detached for path in segment.paths]

    def path_of(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def snapshot_path(self, offset: int) -> str:
        return file_names.numbered(self.folder, offset, file_names.SNAPSHOT)

    def _segment_number(self, offset: int) -> int:
        return max(0, bisect_right(self.segments, offset, key=_BASE_OFFSET) - 1)

    def _must_roll(self, batch_bytes: int, last_offset: int, timestamp: int) -> bool:
        segment, config = self.segments[-1], self.config
        if not segment.size:
            return False
        if segment.first_timestamp >= 0:
            age_ms = timestamp - segment.first_timestamp
        else:
            age_ms = self._clock.now_ms() - self.rolled_at_ms
        if config.segment_jitter_ms:
            age_ms += int(self._jitter * min(config.segment_jitter_ms, config.segment_ms))
        return (
            segment.size + batch_bytes > config.segment_bytes
            or age_ms > config.segment_ms
            or segment.partial_index.size_bytes >= config.segment_index_bytes
            or last_offset - segment.base_offset > MAX_RELATIVE_OFFSET
        )

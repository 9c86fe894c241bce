"""Reads a log for `kbroker log`: it trusts nothing, changes nothing, and goes on past damage."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.log.segment import MAX_RELATIVE_OFFSET
from kbroker.protocol.batch import (
    HEADER_BYTES,
    MAGIC,
    MAGIC_POSITION,
    NO_TIMESTAMP,
    BatchHeader,
    checksum,
    read_header,
)
from kbroker.protocol.compression import decompress
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import scanner_of

Content = bytes | mmap.mmap


class ValidBatch(NamedTuple):
    position: int
    header: BatchHeader

    @property
    def size(self) -> int:
        return self.header.size


class LogGap(NamedTuple):
    """Bytes that are no batch, offsets that no batch has, or both."""

    path: str
    position: int
    size: int
    offset: int
    end_offset: int  # The next intact batch's base offset, or else as far as the log must reach.
    is_torn_write: bool = False  # At the unsynced end, where recovery truncates it.

    def __str__(self) -> str:
        lost = self.end_offset - self.offset
        parts = [f"{self.size} bytes are no sound batch"] * bool(self.size)
        parts += [f"offsets {self.offset} to {self.end_offset - 1} are lost"] * bool(lost)
        torn = "; it is a torn write, which the next start cuts off" * self.is_torn_write
        place = f"{self.path} at position {self.position}, offset {self.offset}"
        return f"{place}: {', and '.join(parts)}{torn}"


class MalformedBatch(NamedTuple):
    """A batch whose CRC is right, and whose records do not fit its header."""

    path: str
    position: int
    offset: int
    problem: str

    def __str__(self) -> str:
        return f"{self.path} at position {self.position}, offset {self.offset}: {self.problem}"


class LogInspector:
    def __init__(self, path: str) -> None:
        self.path, listing = path, os.listdir(path)
        self.bases = file_names.offsets_in(listing, file_names.LOG)
        self.snapshots = file_names.offsets_in(listing, file_names.SNAPSHOT)
        self.recovery_point = max(self.snapshots, default=0)
        self.start_offset = self._number_in(file_names.START_OFFSET)
        self._may_be_compacted = file_names.CLEAN_OFFSET in listing
        self.gaps_below = self._number_in(file_names.GAPS_BELOW)
        self.gap_ranges = self._read_gap_ranges()
        self.is_mid_swap = file_names.SWAP in listing

    def segment_path(self, base: int) -> str:
        return file_names.numbered(self.path, base, file_names.LOG)

    def lost_front(self) -> LogGap | None:
        """Returns the gap that missing segments leave at the log's start, if there is one."""
        first = self.bases[0] if self.bases else self.recovery_point
        if first <= self.start_offset:
            return None
        return LogGap(self.segment_path(self.start_offset), 0, 0, self.start_offset, first)

    def scan(self, base: int, content: Content) -> Iterator[ValidBatch | LogGap]:
        """Covers every byte of one segment, in order."""
        path, next_base = self.segment_path(base), next((b for b in self.bases if b > base), None)
        limit = base + MAX_RELATIVE_OFFSET + 1 if next_base is None else next_base
        is_compacted = self._may_be_compacted and next_base is not None
        position, offset = 0, base
        while found := _next_batch(content, position, offset, limit):
            at, header = found
            may_have_gaps = is_compacted or self._allows_gap(offset, header.last_offset)
            is_last = at + header.size + HEADER_BYTES > len(content)
            if is_last and at == position and header.base_offset > offset and not may_have_gaps:
                break  # Its base offset is damaged: no batch behind it bears out the gap.
            if at > position:
                yield LogGap(path, position, at - position, offset, header.base_offset)
            elif header.base_offset > offset and not may_have_gaps:
                yield LogGap(path, position, 0, offset, header.base_offset)
            yield found
            position, offset = at + header.size, header.last_offset + 1
        end_offset = max(offset, self.recovery_point if next_base is None else next_base)
        may_have_gaps = is_compacted or (
            next_base is not None and self._allows_gap(offset, next_base)
        )
        if position < len(content) or (offset < end_offset and not may_have_gaps):
            is_torn = next_base is None and offset >= self.recovery_point
            yield LogGap(path, position, len(content) - position, offset, end_offset, is_torn)

    def _allows_gap(self, offset: int, last_offset: int) -> bool:
        """Whether `gap_ranges` covers all of those offsets."""
        for first, end in self.gap_ranges:
            if first <= offset < end:
                offset = end
        return offset > last_offset

    def _read_gap_ranges(self) -> list[tuple[int, int]]:
        """Returns the sorted ranges of offsets in which a gap is no loss. A repair lists its own,
        and the list holds until a copy or a truncation moves `gaps_below`."""
        path = Path(self.path, file_names.REPAIRED_GAPS)
        with suppress(FileNotFoundError, ValueError):
            ranges = sorted(
                (int(a), int(b)) for a, b in map(str.split, path.read_text().splitlines())
            )
            if max(end for _, end in ranges) == self.gaps_below:
                return ranges
        return [(0, self.gaps_below)]

    def _number_in(self, name: str) -> int:
        try:
            with open(os.path.join(self.path, name), "rb") as file:
                return max(0, int(file.read(20)))
        except (FileNotFoundError, ValueError):
            return 0


def problem_in(content: Content, found: ValidBatch) -> str | None:
    """Says what is wrong with a batch's records. Without its codec, a batch counts as valid."""
    position, header = found
    try:
        data = content[position + HEADER_BYTES : position + header.size]
        scanner = scanner_of(header, decompress(header.codec, data))
        while not scanner.is_done:
            scanner.finish_step()
    except ApiError as error:
        return None if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE else error.message
    if not scanner.has_ordered_offsets or scanner.offset_delta > header.last_offset_delta:
        return "The records' offsets do not fit the batch's."
    if scanner.max_timestamp > max(header.max_timestamp, NO_TIMESTAMP):
        return "A record is newer than the batch's header says, so retention may remove it early."
    return None


@contextmanager
def mapped(path: str) -> Iterator[Content]:
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            yield b""
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


def _next_batch(content: Content, position: int, offset: int, limit: int) -> ValidBatch | None:
    at = position
    while 0 <= at <= len(content) - HEADER_BYTES:
        header = read_header(content[at : at + HEADER_BYTES])
        is_plausible = (
            header.magic == MAGIC
            and HEADER_BYTES <= header.size <= len(content) - at
            and offset <= header.base_offset <= header.last_offset < limit
        )
        if (
            is_plausible
            and (header.base_offset == offset or not _is_misnumbered(content, at, header))
            and checksum(content[at : at + header.size]) == header.crc
        ):
            return ValidBatch(at, header)
        at = content.find(bytes([MAGIC]), at + MAGIC_POSITION + 1) - MAGIC_POSITION
    return None


def _is_misnumbered(content: Content, at: int, header: BatchHeader) -> bool:
    """No CRC covers the base offset. One that is too high would hide the batches behind it."""
    following = content[at + header.size : at + header.size + HEADER_BYTES]
    if len(following) < HEADER_BYTES:
        return False
    return (
        read_header(following).magic == MAGIC
        and 0 <= read_header(following).base_offset <= header.last_offset
    )

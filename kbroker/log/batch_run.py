"""Finds the produced batches that are valid and are stored as they are, and joins them in runs.

This is most of a write's cost, so mypyc compiles it, and it only says yes or no. `validate` decides
all other cases, and gives every error.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from kbroker.config.topic import TopicConfig
from kbroker.log.batch_metadata import BatchMetadata
from kbroker.protocol import batch as layout
from kbroker.protocol.batch import BatchHeader, read_header
from kbroker.protocol.compression import Codec
from kbroker.protocol.crc import crc32c
from kbroker.protocol.errors import ApiError
from kbroker.protocol.record_scanner import STEP_WORK, RecordScanner

if TYPE_CHECKING:
    from mypy_extensions import i64

MAX_RUN_BYTES: Final = 128 * 1024
MAX_RUN_BATCHES: Final = 32  # A refused run is answered batch by batch, in one step.
_MAX_BATCH_BYTES: Final = 1024 * 1024
# As constants of this module, these are not looked up for each batch.
_HEADER_BYTES: Final[int] = layout.HEADER_BYTES
_LOG_OVERHEAD_BYTES: Final[int] = layout.LOG_OVERHEAD_BYTES
_MAGIC: Final[int] = layout.MAGIC
_MAGIC_POSITION: Final[int] = layout.MAGIC_POSITION
_TRANSACTIONAL: Final[int] = layout.TRANSACTIONAL
_LAST_CODEC: Final[int] = int(Codec.ZSTD)
_COVERED_BY_CRC: Final = slice(layout.CRC_COVERS_FROM, None)
_NO_HEADER: Final = BatchHeader()
_NO_SEPARATOR: Final = bytearray()
_NULL: Final = 1  # The size -1, in zigzag.
_TOO_LONG: Final = 1 << 40  # As a position, it is past any batch.


class BatchRun:
    """One producer's consecutive batches for one partition. Whatever a partition checks of the
    first batch holds for the others too, so they are appended as one."""

    def __init__(
        self, config: TopicConfig, copies: bool, passes: Callable[[bytes, int], bool] | None = None
    ) -> None:
        """Unless it `copies` them, the batches must stay valid until they are appended. `passes`
        is a further check of each batch, which gets it with its count of records."""
        self.config = config
        self.header = _NO_HEADER  # The first batch's.
        self.metadata: list[BatchMetadata] = []
        self._batches: list[bytes | memoryview] = []
        self._copies = copies
        self._passes = passes
        self._size = 0
        self._flags: i64 = 0
        self._producer: i64 = 0
        self._epoch: i64 = 0
        self._next_sequence: i64 = 0
        self._max_bytes: int = config.max_batch_bytes if config.takes_batches_as_they_are else 0
        self._after_max_ms: int = config.timestamp_after_max_ms
        self._checks_records: bool = config.checks_records
        self._needs_keys: bool = config.is_compacted

    def add(self, batch: bytes | memoryview, now_ms: int) -> bool:
        """Adds the batch if it continues the run and one step shows that it is valid."""
        size = len(batch)
        if size < _HEADER_BYTES or size > self._max_bytes or size > _MAX_BATCH_BYTES:
            return False
        if (self._size or self._copies) and self._size + size > MAX_RUN_BYTES:
            return False
        if len(self._batches) == MAX_RUN_BATCHES:
            return False
        data = batch if isinstance(batch, bytes) else batch.tobytes()
        # Read in place, at the positions of `BatchHeader`'s fields, these cost no objects.
        flags, count, sequence = _int16(data, 21), _int32(data, 57), _int32(data, 53)
        first_ms, last_ms = _int64(data, 27), _int64(data, 35)
        producer, epoch = _int64(data, 43), _int16(data, 51)
        if self._size and not self._continues(flags, producer, epoch, sequence):
            return False
        codec = flags & ~_TRANSACTIONAL
        if not (
            _int32(data, 8) + _LOG_OVERHEAD_BYTES == size  # The length.
            and data[_MAGIC_POSITION] == _MAGIC
            and not _int64(data, 0)  # The base offset.
            and 0 <= codec <= (0 if self._checks_records else _LAST_CODEC)
            and 0 < count == _int32(data, 23) + 1 <= STEP_WORK  # The last offset delta.
            and (producer < 0 or sequence >= 0)
            and 0 <= first_ms <= last_ms
            and int(last_ms) - now_ms <= self._after_max_ms
        ):
            return False
        checksum: int = crc32c(batch[_COVERED_BY_CRC], 0, 0)
        if checksum != _int32(data, 17) & 0xFFFFFFFF:
            return False
        if self._checks_records:
            if not _has_plain_records(data, count, first_ms, last_ms, self._needs_keys):
                return False
        elif not codec and not _has_right_lengths(data, count):
            return False
        if self._passes is not None and (codec or not self._passes(data, count)):
            return False
        if not self._size:
            self.header = read_header(data)
        self.metadata.append(BatchMetadata(sequence, count, last_ms, size, 0))
        self._batches.append(data if self._copies else batch)
        self._size += size
        self._flags, self._producer, self._epoch = flags, producer, epoch
        self._next_sequence = sequence + count
        return True

    def joined(self) -> memoryview:
        """The batches as one writable view."""
        first = self._batches[0]
        if len(self._batches) == 1 and isinstance(first, memoryview) and not first.readonly:
            return first
        return memoryview(_NO_SEPARATOR.join(self._batches))

    def _continues(self, flags: i64, producer: i64, epoch: i64, sequence: i64) -> bool:
        # Each transactional batch is verified by itself.
        if flags != self._flags or flags & _TRANSACTIONAL or producer != self._producer:
            return False
        return producer < 0 or (epoch == self._epoch and sequence == self._next_sequence)


def _int16(batch: bytes, position: i64) -> i64:
    high: i64 = batch[position]
    low: i64 = batch[position + 1]
    return ((high ^ 0x80) - 0x80) * 0x100 + low


def _int32(batch: bytes, position: i64) -> i64:
    return _int16(batch, position) * 0x10000 + (_int16(batch, position + 2) & 0xFFFF)


def _int64(batch: bytes, position: i64) -> i64:
    return _int32(batch, position) * 0x100000000 + (_int32(batch, position + 4) & 0xFFFFFFFF)


def _has_right_lengths(batch: bytes, count: i64) -> bool:
    scanner = RecordScanner(batch[_HEADER_BYTES:], count, 0, False)
    try:
        scanner.check_lengths()
    except ApiError:
        return False
    return scanner.is_done


def _has_plain_records(
    batch: bytes, count: i64, first_ms: i64, last_ms: i64, needs_keys: bool
) -> bool:
    """Accepts only what `RecordScanner.seek_fault` does, with `last_ms` as the largest timestamp.
    It keeps nothing of a record, which makes it several times faster."""
    position: i64 = _HEADER_BYTES
    work_left: i64 = STEP_WORK - count
    span_ms = last_ms - first_ms
    has_newest = False
    index: i64 = 0
    try:
        while index < count:
            raw, position = read_varint(batch, position)
            end = position + (raw >> 1)
            if raw & 1:
                return False
            raw, position = read_varint(batch, position + 1)  # Behind the record's attributes.
            delta_ms = (raw >> 1) ^ -(raw & 1)
            if delta_ms > span_ms or delta_ms < -first_ms:
                return False
            if delta_ms == span_ms:
                has_newest = True
            raw, position = read_varint(batch, position)
            if raw != index << 1:
                return False
            raw, position = read_varint(batch, position)  # The key.
            if raw & 1 and (raw != _NULL or needs_keys):
                return False
            raw, position = read_varint(batch, position + (raw >> 1))  # The value.
            if raw & 1 and raw != _NULL:
                return False
            raw, position = read_varint(batch, position + (raw >> 1))  # The count of headers.
            if raw:
                work_left -= raw >> 1
                if raw & 1 or work_left < 0:
                    return False
                position = _skip_headers(batch, position, raw >> 1)
            if position != end:
                return False
            index += 1
    except IndexError:
        return False
    return has_newest and position == len(batch)


def _skip_headers(batch: bytes, position: i64, count: i64) -> i64:
    while count:
        name, position = read_varint(batch, position)
        value, position = read_varint(batch, position + (name >> 1))
        if name & 1 or (value & 1 and value != _NULL):
            return _TOO_LONG
        position += value >> 1
        count -= 1
    return position


def read_varint(batch: bytes, position: i64) -> tuple[i64, i64]:
    """Reads up to four bytes, still in zigzag, and returns the position after them too."""
    value: i64 = batch[position]
    if value <= 0x7F:
        return value, position + 1
    byte: i64 = batch[position + 1]
    value = (value & 0x7F) | byte << 7
    if byte <= 0x7F:
        return value, position + 2
    byte = batch[position + 2]
    value = (value & 0x3FFF) | byte << 14
    if byte <= 0x7F:
        return value, position + 3
    byte = batch[position + 3]
    if byte <= 0x7F:
        return (value & 0x1FFFFF) | byte << 21, position + 4
    raise IndexError("the varint is longer")

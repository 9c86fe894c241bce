"""Compaction's work on the records of one batch: mapping, choosing and copying them.

mypyc compiles this module. A batch that is malformed, or whose offsets do not rise within its
range, raises `ApiError` before anything is concluded from it.
"""

from __future__ import annotations

import io
from functools import partial
from typing import TYPE_CHECKING, Final

from kbroker.log.offset_map import OffsetMap
from kbroker.protocol.batch import NO_TIMESTAMP, BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.record_scanner import RecordScanner, wrapped
from kbroker.protocol.records import scanner_of
from kbroker.system.steps import Steps, on_thread

if TYPE_CHECKING:
    from mypy_extensions import i64

_LONG_KEY_BYTES: Final = 64 * 1024
_COPY_BYTES: Final = 256 * 1024
_WORK_PER_KEY: Final = 16
_WORK_PER_COPY: Final = 8


class RetainedRecords:
    """The records of a batch that stay."""

    def __init__(self) -> None:
        self.flags = bytearray()  # One for each record.
        self.count: i64 = 0
        self.first_timestamp: i64 = NO_TIMESTAMP
        self.max_timestamp: i64 = NO_TIMESTAMP
        self.has_tombstone = False

    def keep(self, scanner: RecordScanner) -> None:
        self.flags[scanner.scanned - 1] = 1
        if not self.count:
            self.first_timestamp = scanner.timestamp
        self.count += 1
        if scanner.timestamp > self.max_timestamp:
            self.max_timestamp = scanner.timestamp
        if scanner.value_size < 0:
            self.has_tombstone = True


def map_keys(
    header: BatchHeader, body: bytes, keys: OffsetMap, from_offset: int
) -> Steps[int | None]:
    """Returns the offset at which the map was full, if it was."""
    scanner = _scanner(header, body)
    scanner.finish_step()
    while not scanner.is_done:
        yield None
        scanner.finish_step()
    _check_offsets(scanner, header)
    scanner = _scanner(header, body)
    base_offset: i64 = header.base_offset
    first: i64 = from_offset
    while not scanner.is_done:
        if not scanner.next_record():
            yield None
            continue
        offset = base_offset + scanner.offset_delta
        if scanner.key_size < 0 or offset < first:
            continue
        if scanner.key_size > _LONG_KEY_BYTES:
            key: bytes = yield from on_thread(partial(keys.shorten, scanner.key_view()))
        else:
            key = _short_key(scanner)
        if not keys.put(key, offset):
            return offset
    return None


def select(
    header: BatchHeader, body: bytes, keys: OffsetMap, mapped: range, drops_tombstones: bool
) -> Steps[RetainedRecords]:
    """Every keyed record in `mapped` has been put in the map. Those behind it all stay."""
    scanner, selection = _scanner(header, body), RetainedRecords()
    selection.flags = bytearray(max(0, min(header.record_count, len(body) // 6)))
    base_offset: i64 = header.base_offset
    last_delta: i64 = header.last_offset_delta
    mapped_below: i64 = mapped.stop
    flagged_from: i64 = max(mapped.start, keys.flagged_from)
    while not scanner.is_done:
        if not scanner.next_record():
            yield None
            continue
        if not scanner.has_ordered_offsets or scanner.offset_delta > last_delta:
            break
        offset = base_offset + scanner.offset_delta
        if offset >= mapped_below:
            is_kept = True
        elif scanner.key_size < 0 or (drops_tombstones and scanner.value_size < 0):
            is_kept = False
        elif flagged_from <= offset < keys.flagged_below:
            is_kept = keys.is_latest(offset)
        elif scanner.key_size > _LONG_KEY_BYTES:
            key: bytes = yield from on_thread(partial(keys.shorten, scanner.key_view()))
            is_kept = offset >= keys.get(key)
        else:
            is_kept = offset >= keys.get(_short_key(scanner))
        if is_kept:
            selection.keep(scanner)
    _check_offsets(scanner, header)
    return selection


def copy_selected(
    header: BatchHeader, body: bytes, selection: RetainedRecords, base_timestamp: int
) -> Steps[bytes]:
    """The records that stay, with their timestamps counted from a new base."""
    scanner, out, pending = _scanner(header, body), io.BytesIO(), bytearray()
    while not scanner.is_done:
        if not scanner.next_record():
            out.write(pending)
            pending.clear()
            yield None
        elif selection.flags[scanner.scanned - 1]:
            delta = _zigzag(wrapped(int(scanner.timestamp) - base_timestamp))
            start, end = scanner.timestamp_end, scanner.end
            _append_varint(pending, _zigzag(1 + _varint_size(delta) + int(end - start)))
            pending.append(0)  # The record's attributes.
            _append_varint(pending, delta)
            while end - start > _COPY_BYTES:
                out.write(pending)
                pending = bytearray(body[start : start + _COPY_BYTES])
                start += _COPY_BYTES
                yield None
            pending += body[start:end]
            scanner.spend(_WORK_PER_COPY + ((end - start) >> 7))
    return out.getvalue()


def _scanner(header: BatchHeader, body: bytes) -> RecordScanner:
    """mypyc sees no types of a module that it does not compile, and would box every field."""
    return scanner_of(header, body)


def _short_key(scanner: RecordScanner) -> bytes:
    scanner.spend(_WORK_PER_KEY + (scanner.key_size >> 4))
    return scanner.body[scanner.key_start : scanner.key_start + scanner.key_size]


def _check_offsets(scanner: RecordScanner, header: BatchHeader) -> None:
    if not scanner.has_ordered_offsets or scanner.offset_delta > header.last_offset_delta:
        raise ApiError(Error.INVALID_RECORD, "The records' offsets do not fit the batch's.")


def _zigzag(value: int) -> int:
    return value << 1 if value >= 0 else ~(value << 1)


def _varint_size(value: int) -> int:
    size = 1
    while value > 0x7F:
        value >>= 7
        size += 1
    return size


def _append_varint(out: bytearray, value: int) -> None:
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)

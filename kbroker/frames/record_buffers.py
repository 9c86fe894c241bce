"""Lays out records as Arrow's buffers, and makes no object for a record.

mypyc compiles this module. Compiled code can copy bytes only one at a time, so keys and values stay
where they are: this notes their positions, and Arrow copies them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from kbroker.protocol.record_scanner import RecordScanner

if TYPE_CHECKING:
    from mypy_extensions import i64

NO_TIMESTAMP_US: Final = -1
MAX_TIMESTAMP_MS: Final = 253_402_300_799_999  # The end of the year 9999.
_FIRST_BYTES: Final = 4096


class Integers:
    """A growing array of little-endian integers."""

    def __init__(self, width: i64) -> None:
        self.data = bytearray(_FIRST_BYTES)
        self._width = width
        self._size: i64 = 0
        self._capacity: i64 = _FIRST_BYTES

    def append(self, value: i64) -> None:
        data, position = self.data, self._size
        end = position + self._width
        if end > self._capacity:
            data.extend(bytes(self._capacity))
            self._capacity *= 2
        while value and position < end:  # The bytes that are left are zero already.
            data[position] = value & 0xFF
            value >>= 8
            position += 1
        self._size = end


class Pairs:
    """Keys with their values, as a binary array over the joined bodies of the batches.

    A pair is four elements: the bytes before the key, the key, the bytes between, and the value.
    """

    def __init__(self) -> None:
        self.count: i64 = 0
        self.bounds = Integers(4)
        self.bounds.append(0)
        self.validity = Integers(1)  # A byte for two pairs.
        self._first_half: i64 = 0

    def add(self, key_start: i64, key_size: i64, value_start: i64, value_size: i64) -> None:
        """A size of -1 stands for null."""
        bounds = self.bounds
        bounds.append(key_start)
        bounds.append(key_start if key_size < 0 else key_start + key_size)
        bounds.append(value_start)
        bounds.append(value_start if value_size < 0 else value_start + value_size)
        bits: i64 = 0b1111
        if key_size < 0:
            bits -= 0b0010
        if value_size < 0:
            bits -= 0b1000
        if self.count & 1:
            self.validity.append(self._first_half | bits << 4)
        else:
            self._first_half = bits
        self.count += 1

    def finish(self) -> None:
        if self.count & 1:
            self.validity.append(self._first_half)


class RecordBuffers:
    def __init__(self, from_ms: i64, to_ms: i64) -> None:
        """It takes only the records whose time lies from `from_ms` to `to_ms`, both included."""
        self.bodies: list[bytes] = []
        self.size: i64 = 0  # Of the bodies.
        self.offsets = Integers(8)
        self.timestamps_us = Integers(8)
        self.records = Pairs()
        self.headers = Pairs()
        self.header_bounds = Integers(4)
        self.header_bounds.append(0)
        self._from_ms = from_ms
        self._to_ms = to_ms

    def add(self, scanner: RecordScanner, base_offset: i64, start: i64, end: i64) -> None:
        """Adds one batch's records with offsets from `start` up to `end`. Raises `ApiError`."""
        count, at = self.records.count, self.size
        while not scanner.is_done:
            while scanner.next_record():
                time_ms = scanner.timestamp
                if (
                    start - base_offset <= scanner.offset_delta < end - base_offset
                    and self._from_ms <= time_ms <= self._to_ms
                ):
                    self.offsets.append(base_offset + scanner.offset_delta)
                    is_time = 0 <= time_ms <= MAX_TIMESTAMP_MS
                    self.timestamps_us.append(time_ms * 1000 if is_time else NO_TIMESTAMP_US)
                    self.records.add(
                        at + scanner.key_start,
                        scanner.key_size,
                        at + scanner.value_start,
                        scanner.value_size,
                    )
                    self._add_headers(scanner.body, scanner.headers_start, scanner.header_count)
        if self.records.count > count:
            self.bodies.append(scanner.body)
            self.size += len(scanner.body)

    def _add_headers(self, body: bytes, position: i64, count: i64) -> None:
        while count:
            name_size, name_start = _read_size(body, position)
            value_size, position = _read_size(body, name_start + name_size)
            self.headers.add(self.size + name_start, name_size, self.size + position, value_size)
            if value_size > 0:
                position += value_size
            count -= 1
        self.header_bounds.append(self.headers.count)


def _read_size(body: bytes, position: i64) -> tuple[i64, i64]:
    """Reads a size that the scanner has checked, and returns the position behind it too."""
    first: i64 = body[position]
    byte = first
    raw = first & 0x7F
    shift: i64 = 7
    while byte > 0x7F:
        position += 1
        byte = body[position]
        if shift < 35:  # Only a null may have higher bits.
            raw |= (byte & 0x7F) << shift
        shift += 7
    return -1 if first & 1 else raw >> 1, position + 1

"""One pass over a batch's records that checks every field and makes no object for a record.

mypyc compiles this module, and it must give the same results when it is interpreted. So no `i64`
here may overflow: a value that could is computed as an `int`, and then wrapped or capped.
"""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Final

from kbroker.protocol.errors import ApiError, Error

if TYPE_CHECKING:
    from mypy_extensions import i64

# What `seek_fault` finds.
NO_FAULT: Final = 0
TOO_LARGE: Final = 1
NO_KEY: Final = 2
TIMESTAMP_OUT_OF_RANGE: Final = 3
WRONG_OFFSET: Final = 4

_NO_TIMESTAMP: Final = -1
_MAX_VARINT_BYTES: Final = 5
_MAX_VARLONG_BYTES: Final = 10
_PAST_ANY_BATCH: Final = 1 << 40
_MAX_PLAIN_TIMESTAMP: Final = 1 << 61  # A delta of a few bytes cannot overflow below it.
_MAX_WATCHED_BYTES: Final = 64 * 1024


def wrapped(value: int) -> int:
    """Wraps as Java's `long` does, so that a timestamp and its delta always fit their fields."""
    if -_MAX_PLAIN_TIMESTAMP < value < _MAX_PLAIN_TIMESTAMP:
        return value
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


IS_COMPILED: Final = not isinstance(wrapped, FunctionType)
# A record or a header is one unit of work. A step takes about 0.3 ms in either form.
STEP_WORK: Final[i64] = 8192 if IS_COMPILED else 256


class RecordScanner:
    """A cursor over the decompressed records of one batch.

    Each method that moves the cursor stops when a step's work is used up, inside a record if need
    be, and goes on from there when it is called again. It raises `ApiError` at the first
    record that is malformed.
    """

    def __init__(self, body: bytes, count: i64, base_timestamp: i64, is_append_time: bool) -> None:
        """With `is_append_time`, every record has the time that is given as `base_timestamp`."""
        self.body = body
        self.is_done = False
        # These hold for all records so far.
        self.scanned: i64 = 0
        self.max_timestamp: i64 = _NO_TIMESTAMP
        self.has_ordered_offsets = True
        self.has_oversized_varint = False  # Clients read such a number differently, or not at all.
        # These describe the current record. A size of -1 stands for null.
        self.timestamp: i64 = _NO_TIMESTAMP
        self.offset_delta: i64 = -1
        self.size: i64 = 0
        self.timestamp_end: i64 = 0
        self.key_start: i64 = 0
        self.key_size: i64 = -1
        self.value_start: i64 = 0
        self.value_size: i64 = -1
        self.headers_start: i64 = 0
        self.header_count: i64 = 0
        self.end: i64 = 0
        self._count = count
        self._base_timestamp = base_timestamp
        self._is_append_time = is_append_time
        self._position: i64 = 0
        self._headers_left: i64 = 0
        self._work_left: i64 = STEP_WORK
        self._watch: HeaderWatch | None = None

    def watch(self, watch: HeaderWatch) -> None:
        self._watch = watch

    def spend(self, work: i64) -> None:
        """Counts what the caller did with a record, at about 30 units to the microsecond."""
        self._work_left -= work if IS_COMPILED else work >> 5

    def next_record(self) -> bool:
        """Moves to the next record. False means the end of the step or, with `is_done`, of all."""
        try:
            if not self._headers_left:
                if not self._may_begin_record():
                    return False
                self._read_up_to_headers()
            if self._headers_left:
                self._read_headers()
                if self._headers_left:
                    self._work_left = STEP_WORK
                    return False
        except IndexError:
            raise _cut_short() from None
        if self._position != self.end:
            raise _cut_short()
        self.scanned += 1
        return True

    def key(self) -> bytes | None:
        start = self.key_start
        return None if self.key_size < 0 else self.body[start : start + self.key_size]

    def value(self) -> bytes | None:
        start = self.value_start
        return None if self.value_size < 0 else self.body[start : start + self.value_size]

    def key_view(self) -> memoryview:
        """For a key that may be too long to copy. A null key counts as empty."""
        return memoryview(self.body)[self.key_start : self.key_start + max(self.key_size, 0)]

    def finish_step(self) -> None:
        while self.next_record():
            pass

    def seek_fault(self, needs_key: bool, earliest: i64, latest: i64, max_size: i64) -> int:
        """Stops at the next record that a producer may not send, and says why."""
        while self.next_record():
            if self.size > max_size:
                return TOO_LARGE
            if needs_key and self.key_size < 0:
                return NO_KEY
            timestamp = self.timestamp
            if (timestamp < earliest or timestamp > latest) and timestamp != _NO_TIMESTAMP:
                return TIMESTAMP_OUT_OF_RANGE
            if self.offset_delta != self.scanned - 1:
                return WRONG_OFFSET
        return NO_FAULT

    def seek(self, offset_delta: i64, timestamp: i64) -> bool:
        """Stops at the next record that has at least this offset delta and this timestamp."""
        while self.next_record():
            if self.offset_delta >= offset_delta and self.timestamp >= timestamp:
                return True
        return False

    def seek_key(self, key: bytes) -> bool:
        size: i64 = len(key)
        while self.next_record():
            if self.key_size == size:
                self.spend(size >> 8)
                if self.body[self.key_start : self.key_start + size] == key:
                    return True
        return False

    def check_lengths(self) -> None:
        """Checks each record's length, and reads none of its fields."""
        body = self.body
        try:
            while self._may_begin_record():
                position = self._position
                length: i64 = body[position]
                position += 1
                if length > 0x7F:
                    length, position = self._read_varint(position - 1)
                if length & 1:
                    raise _cut_short()
                self._position = position + (length >> 1)
                self.scanned += 1
        except IndexError:
            raise _cut_short() from None

    def _may_begin_record(self) -> bool:
        if self.scanned >= self._count:
            if self._position != len(self.body):
                raise _malformed("The records' lengths do not add up to the batch's.")
            self.is_done = True
            return False
        if self._work_left <= 0:
            self._work_left = STEP_WORK
            return False
        self._work_left -= 1
        return True

    def _read_up_to_headers(self) -> None:
        # Varints are zigzag: the lowest bit is the sign. The case of one byte is written out each
        # time, because a call is most of the cost when this is interpreted.
        body = self.body
        position = self._position
        raw: i64 = body[position]
        position += 1
        if raw > 0x7F:
            raw, position = self._read_varint(position - 1)
        self.size = raw >> 1
        self.end = position + (raw >> 1)
        if raw & 1 or self.end > len(body):
            raise _cut_short()

        raw = body[position + 1]  # Behind the record's attributes, which mean nothing.
        position += 2
        timestamp = self._base_timestamp
        if raw <= 0x7F and -_MAX_PLAIN_TIMESTAMP < timestamp < _MAX_PLAIN_TIMESTAMP:
            timestamp += (raw >> 1) ^ -(raw & 1)
        else:
            timestamp, position = self._read_timestamp(position - 1)
        if self._is_append_time:
            timestamp = self._base_timestamp
        self.timestamp = timestamp
        self.timestamp_end = position
        if timestamp > self.max_timestamp:
            self.max_timestamp = timestamp

        raw = body[position]
        position += 1
        if raw > 0x7F:
            raw, position = self._read_varint(position - 1)
        raw = (raw >> 1) ^ -(raw & 1)
        if raw <= self.offset_delta:
            self.has_ordered_offsets = False
        self.offset_delta = raw

        raw = body[position]
        position += 1
        if raw > 0x7F:
            raw, position = self._read_varint(position - 1)
        self.key_start = position
        if raw & 1:
            self.key_size = -1
        else:
            self.key_size = raw >> 1
            position += raw >> 1

        raw = body[position]
        position += 1
        if raw > 0x7F:
            raw, position = self._read_varint(position - 1)
        self.value_start = position
        if raw & 1:
            self.value_size = -1
        else:
            self.value_size = raw >> 1
            position += raw >> 1

        raw = body[position]
        position += 1
        if raw > 0x7F:
            raw, position = self._read_varint(position - 1)
        if raw & 1:
            raise _cut_short()
        self.header_count = raw >> 1
        self._headers_left = raw >> 1
        self.headers_start = position
        self._position = position
        if self._watch is not None:
            self._watch.found.clear()

    def _read_headers(self) -> None:
        body, watch = self.body, self._watch
        position = self._position
        while self._headers_left and self._work_left > 0:
            name_size: i64 = body[position]
            position += 1
            if name_size > 0x7F:
                name_size, position = self._read_varint(position - 1)
            name_start = position
            position += name_size >> 1
            if name_size & 1 or position >= self.end:
                raise _cut_short()
            raw: i64 = body[position]
            position += 1
            if raw > 0x7F:
                raw, position = self._read_varint(position - 1)
            if watch is not None:
                value_size: i64 = -1 if raw & 1 else raw >> 1
                self._work_left -= watch.note(
                    body, name_start, name_size >> 1, position, value_size
                )
            if not raw & 1:
                position += raw >> 1
            self._headers_left -= 1
            self._work_left -= 1
        self._position = position

    def _read_varint(self, start: i64) -> tuple[i64, i64]:
        """Reads a varint of two or more bytes, still in zigzag, and the position after it."""
        body = self.body
        first: i64 = body[start]
        second: i64 = body[start + 1]
        low = (first & 0x7F) | (second & 0x7F) << 7
        if second <= 0x7F:
            return low, start + 2
        third: i64 = body[start + 2]
        if third <= 0x7F:
            return low | third << 14, start + 3
        whole, end = _read_unsigned(body, start)
        self._work_left -= end - start
        if end - start > _MAX_VARINT_BYTES or whole >> 32:
            self.has_oversized_varint = True
        return min(whole, _PAST_ANY_BATCH + (whole & 1)), end

    def _read_timestamp(self, start: i64) -> tuple[i64, i64]:
        whole, end = _read_unsigned(self.body, start)
        self._work_left -= end - start
        if whole >> 64:
            self.has_oversized_varint = True
        return wrapped(int(self._base_timestamp) + ((whole >> 1) ^ -(whole & 1))), end


class HeaderWatch:
    """Collects the headers with these names, of the record that its scanner is at."""

    def __init__(self, names: tuple[bytes, ...], values: frozenset[bytes] | None = None) -> None:
        """With `values`, a header that has another value is passed over."""
        self.found: dict[bytes, bytes | None] = {}  # The last value of each, cut at 64 KiB.
        self._names = names
        self._values = values

    def note(
        self, body: bytes, name_start: i64, name_size: i64, value_start: i64, value_size: i64
    ) -> i64:
        """Collects the header if it is wanted. Returns the units of work that this took."""
        for name in self._names:
            if len(name) == name_size and body[name_start : name_start + name_size] == name:
                size: i64 = _MAX_WATCHED_BYTES if value_size > _MAX_WATCHED_BYTES else value_size
                value = None if size < 0 else body[value_start : value_start + size]
                if self._values is None or (size == value_size and value in self._values):
                    self.found[name] = value
                return 4 + (size >> 6)
        return 1


def read_headers(
    data: bytes, position: i64, count: i64
) -> tuple[list[tuple[bytes, bytes | None]], i64]:
    """Decodes headers that a scanner has checked, and returns the position behind them too."""
    headers: list[tuple[bytes, bytes | None]] = []
    while len(headers) < count:
        raw, position = _read_unsigned(data, position)
        name = data[position : position + (raw >> 1)]
        raw, position = _read_unsigned(data, position + len(name))
        value = None if raw & 1 else data[position : position + (raw >> 1)]
        position += len(value or b"")
        headers.append((name, value))
    return headers, position


def _read_unsigned(body: bytes, start: i64) -> tuple[int, i64]:
    value = 0
    position = start
    while position - start < _MAX_VARLONG_BYTES:
        byte = body[position]
        value |= (byte & 0x7F) << int(7 * (position - start))
        position += 1
        if byte <= 0x7F:
            return value, position
    raise _cut_short()


def _cut_short() -> ApiError:
    return _malformed("A record is cut short or has a wrong length.")


def _malformed(message: str) -> ApiError:
    return ApiError(Error.INVALID_RECORD, message)

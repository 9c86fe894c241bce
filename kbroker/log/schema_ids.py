"""Collects the distinct schema ids of a batch's records, and makes no object for a record.

mypyc compiles this module. Like `BatchRun`, it takes ordinary batches only and gives no error.
It reads what `schemas.framing.split_frame` does, from records that have passed validation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from kbroker.log.batch_run import read_varint
from kbroker.protocol.record_scanner import STEP_WORK
from kbroker.schemas import framing

if TYPE_CHECKING:
    from mypy_extensions import i64

MAX_IDS: Final = 64
_KEY_HEADER: Final[bytes] = framing.KEY_ID_HEADER.encode()
_VALUE_HEADER: Final[bytes] = framing.VALUE_ID_HEADER.encode()
_KEY_HEADER_BYTES: Final[i64] = len(_KEY_HEADER)
_VALUE_HEADER_BYTES: Final[i64] = len(_VALUE_HEADER)
_ID_MAGIC: Final[i64] = framing.ID_MAGIC
_GUID_MAGIC: Final[i64] = framing.GUID_MAGIC
_ID_BYTES: Final[i64] = framing.ID_PREFIX_BYTES
_GUID_BYTES: Final[i64] = framing.GUID_PREFIX_BYTES


class FoundIds:
    """The ids of a batch's keys or of its values, each with its magic byte."""

    def __init__(self) -> None:
        self.prefixes: set[bytes] = set()
        self._last_start: i64 = -1

    def add(self, data: bytes, start: i64, size: i64) -> bool:
        """False if these bytes begin with no id, or with one too many."""
        if size < _ID_BYTES:
            return False
        magic: i64 = data[start]
        length = _ID_BYTES if magic == _ID_MAGIC else _GUID_BYTES
        if size < length or (magic != _ID_MAGIC and magic != _GUID_MAGIC):
            return False
        if self._last_start >= 0 and _are_equal(data, start, data, self._last_start, length):
            return True
        self._last_start = start
        self.prefixes.add(data[start : start + length])
        return len(self.prefixes) <= MAX_IDS


class SchemaIdScanner:
    def __init__(
        self, data: bytes, position: i64, count: i64, keys: FoundIds | None, values: FoundIds | None
    ) -> None:
        """The records begin at `position`. Keys or values are skipped if given no collection."""
        self.records_left = count
        self._data = data
        self._position = position
        self._keys = keys
        self._values = values

    def scan_step(self) -> bool:
        """False if a record has no id or is unusual, after which the scanner is of no use."""
        work_left: i64 = STEP_WORK
        try:
            while self.records_left and work_left > 0:
                work = self._scan_record()
                if not work:
                    return False
                work_left -= work
                self.records_left -= 1
        except IndexError:
            return False
        return True

    def _scan_record(self) -> i64:
        """Returns the units of work that it took, or 0 to give up."""
        data = self._data
        raw, position = read_varint(data, self._position)
        self._position = position + (raw >> 1)
        raw, position = read_varint(data, position + 1)  # The timestamp, behind the attributes.
        raw, position = read_varint(data, position)  # The offset.
        # Sizes stay in zigzag, where an odd number is null.
        key_size, key_start = read_varint(data, position)
        value_size, value_start = read_varint(data, _end_of(key_start, key_size))
        raw, position = read_varint(data, _end_of(value_start, value_size))
        header_count = raw >> 1
        if header_count > STEP_WORK:
            return 0
        key_id_start, key_id_size = key_start, key_size
        value_id_start, value_id_size = value_start, value_size
        headers_left = header_count
        while headers_left:
            raw, name_start = read_varint(data, position)
            name_size = raw >> 1
            size, start = read_varint(data, name_start + name_size)
            position = _end_of(start, size)
            if name_size == _KEY_HEADER_BYTES:
                if _are_equal(data, name_start, _KEY_HEADER, 0, name_size):
                    key_id_start = key_start if size & 1 else start
                    key_id_size = key_size if size & 1 else size
            elif name_size == _VALUE_HEADER_BYTES:  # noqa: SIM102
                if _are_equal(data, name_start, _VALUE_HEADER, 0, name_size):
                    value_id_start = value_start if size & 1 else start
                    value_id_size = value_size if size & 1 else size
            headers_left -= 1
        keys, values = self._keys, self._values
        if not (keys is None or key_size & 1 or keys.add(data, key_id_start, key_id_size >> 1)):
            return 0
        if values is None or value_size & 1 or values.add(data, value_id_start, value_id_size >> 1):
            return 1 + header_count
        return 0


def _end_of(start: i64, zigzag_size: i64) -> i64:
    return start if zigzag_size & 1 else start + (zigzag_size >> 1)


def _are_equal(one: bytes, start: i64, other: bytes, other_start: i64, size: i64) -> bool:
    index: i64 = 0
    while index < size:
        byte: i64 = one[start + index]
        other_byte: i64 = other[other_start + index]
        if byte != other_byte:
            return False
        index += 1
    return True

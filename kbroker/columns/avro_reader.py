"""Reads Avro records into a list of values for each part of their schema.

mypyc compiles this module. It refuses the bytes that `schemas.avro.decoder` refuses, and leaves it
to that reader to say why. A union's branch gets a value only where it was chosen.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from mypy_extensions import i64

_REFUSED: Final = "the bytes are not a value of the schema"


class Cursor:
    def __init__(self) -> None:
        self.data = b""
        self.position: i64 = 0
        self.values_left: i64 = 0
        self.cells_left: i64 = 0

    def long(self) -> i64:
        data, position = self.data, self.position
        zigzag: i64 = 0
        shift: i64 = 0
        while shift < 63:
            byte: i64 = data[position]
            position += 1
            zigzag |= (byte & 0x7F) << shift
            if byte < 0x80:
                self.position = position
                return (zigzag >> 1) ^ -(zigzag & 1)
            shift += 7
        # The tenth byte has room for one bit, which would overflow before the halving.
        top: i64 = data[position]
        if top > 1:
            raise ValueError(_REFUSED)
        self.position = position + 1
        return (zigzag >> 1 | top << 62) ^ -(zigzag & 1)

    def index(self, count: i64) -> i64:
        index = self.long()
        if index < 0 or index >= count:
            raise ValueError(_REFUSED)
        return index

    def skip(self, size: i64) -> i64:
        """Returns the position that it left."""
        start = self.position
        if size < 0 or size > len(self.data) - start:
            raise ValueError(_REFUSED)
        self.position = start + size
        return start

    def string(self) -> str:
        start = self.skip(self.long())
        data = self.data
        return data[start : self.position].decode()


class Reader:
    """By itself it reads a null, for which it keeps a None."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def read(self, cursor: Cursor) -> None:
        self.values.append(None)


class BooleanReader(Reader):
    def read(self, cursor: Cursor) -> None:
        byte: i64 = cursor.data[cursor.position]
        if byte > 1:
            raise ValueError(_REFUSED)
        cursor.position += 1
        self.values.append(byte == 1)


class LongReader(Reader):
    def read(self, cursor: Cursor) -> None:
        self.values.append(cursor.long())


class IntReader(Reader):
    """Also reads an enum's index."""

    def __init__(self, lowest: i64, highest: i64) -> None:
        super().__init__()
        self._lowest = lowest
        self._highest = highest

    def read(self, cursor: Cursor) -> None:
        value = cursor.long()
        if value < self._lowest or value > self._highest:
            raise ValueError(_REFUSED)
        self.values.append(value)


class StringReader(Reader):
    def read(self, cursor: Cursor) -> None:
        self.values.append(cursor.string())


class BytesReader(Reader):
    def read(self, cursor: Cursor) -> None:
        start = cursor.skip(cursor.long())
        self.values.append(cursor.data[start : cursor.position])


class FixedReader(Reader):
    """Also reads the bytes of a float or a double."""

    def __init__(self, size: i64) -> None:
        super().__init__()
        self._size = size

    def read(self, cursor: Cursor) -> None:
        start = cursor.skip(self._size)
        self.values.append(cursor.data[start : cursor.position])


class CallbackReader(Reader):
    def __init__(self, read_at: Callable[[bytes, int], tuple[object, int]]) -> None:
        """`read_at` returns the value at a position, and the position after it."""
        super().__init__()
        self._read_at = read_at

    def read(self, cursor: Cursor) -> None:
        value, end = self._read_at(cursor.data, cursor.position)
        cursor.position = end
        self.values.append(value)


class RecordReader(Reader):
    def __init__(self, fields: list[Reader]) -> None:
        super().__init__()
        self.count: i64 = 0
        self._fields = fields

    def read(self, cursor: Cursor) -> None:
        self.count += 1
        cursor.values_left -= len(self._fields)
        if cursor.values_left < 0:
            raise ValueError(_REFUSED)
        for field in self._fields:
            field.read(cursor)


class UnionReader(Reader):
    """Its own values are the indexes of the branches."""

    def __init__(self, branches: list[Reader]) -> None:
        super().__init__()
        self._branches = branches

    def read(self, cursor: Cursor) -> None:
        index = cursor.index(len(self._branches))
        self.values.append(index)
        self._branches[index].read(cursor)


class ContainerReader(Reader):
    """Reads an array or a map. Its own values are the numbers of their items."""

    def __init__(self, items: Reader, is_map: bool, item_cells: i64, too_many_cells: str) -> None:
        super().__init__()
        self.keys: list[str] = []
        self._items = items
        self._is_map = is_map
        self._item_cells = item_cells
        self._too_many_cells = too_many_cells

    def read(self, cursor: Cursor) -> None:
        total: i64 = 0
        while count := cursor.long():
            if count > cursor.values_left or count < -cursor.values_left:
                raise ValueError(_REFUSED)
            has_size = count < 0
            size = cursor.long() if has_size else 0
            start = cursor.position
            count = -count if has_size else count
            cursor.values_left -= count
            cursor.cells_left -= count * self._item_cells
            if cursor.cells_left < 0:
                raise ValueError(self._too_many_cells)
            total += count
            while count:
                if self._is_map:
                    self.keys.append(cursor.string())
                self._items.read(cursor)
                count -= 1
            if has_size and cursor.position - start != size:
                raise ValueError(_REFUSED)
        if self._is_map and total > 1 and len(set(self.keys[-total:])) < total:
            raise ValueError(_REFUSED)
        self.values.append(total)


class Allowance:
    """So much for any record, and so much more for each of its bytes."""

    def __init__(self, free: i64, per_byte: i64) -> None:
        self.free = free
        self.per_byte = per_byte


def read_all(
    root: Reader, payloads: list[bytes], values: Allowance, cells: Allowance
) -> dict[int, str]:
    """The refused payloads, by index. If there is one, the readers' values are of no use."""
    refused: dict[int, str] = {}
    cursor = Cursor()
    for index, payload in enumerate(payloads):
        size: i64 = len(payload)
        cursor.data, cursor.position = payload, 0
        cursor.values_left = values.free + values.per_byte * size
        cursor.cells_left = cells.free + cells.per_byte * size
        try:
            root.read(cursor)
            if cursor.position != size:
                refused[index] = _REFUSED
        except (IndexError, ValueError) as error:
            refused[index] = str(error)
    return refused

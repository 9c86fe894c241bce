"""Reads Avro's binary encoding strictly, within bounds that follow from the payload's size.

Neither library's reader can judge a producer's bytes. fastavro's takes a negative index to count
from the end and builds as many items as a record declares, and it has no methods to override.
The `avro` library's takes over twice as long, before any check of ranges, booleans or keys.
"""

import struct
from typing import Any

from avro.schema import EnumSchema, FixedSchema, RecordSchema, Schema, UnionSchema

from kbroker.schemas.avro.encoder import Choice, Converter, wrapped_branch
from kbroker.schemas.avro.json_values import to_json
from kbroker.schemas.avro.model import INTEGER_RANGES, Container, element, label, logical_type
from kbroker.schemas.avro.record_errors import FieldError
from kbroker.schemas.schema import InvalidRecordError

MAX_RECORD_DEPTH = 200
# A null or an empty record takes no bytes, so the size alone does not bound the values.
MAX_FREE_VALUES = 65_536
MAX_VALUES_PER_BYTE = 16

_FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}
_ENDS_EARLY = "the bytes end before the value does"


class Decoder:
    """Reads one payload. Raises `FieldError` or `InvalidRecordError`."""

    def __init__(self, payload: bytes, *, as_json: bool) -> None:
        self._payload = payload
        self._position = 0
        self._values_left = MAX_FREE_VALUES + MAX_VALUES_PER_BYTE * len(payload)
        self._as_json = as_json
        self._converter: Converter | None = None

    def read_whole(self, root: Schema) -> Any:
        if root.type == "bytes":  # Confluent's serializers write no length here.
            return self._scalar(root, self._take(len(self._payload)))
        value = self._read(root, 0)
        if left := len(self._payload) - self._position:
            raise FieldError(f"its value ends with {left} of {len(self._payload)} bytes left over")
        return value

    def read_part(self, node: Schema, position: int) -> tuple[Any, int]:
        """The value at a position, and the position after it."""
        self._position = position
        return self._read(node, 0), self._position

    def _read(self, node: Schema, depth: int) -> Any:
        value: Any
        kind = node.type
        if kind == "string":
            return self._string()
        if kind in INTEGER_RANGES:
            value = self._long()
            if value not in INTEGER_RANGES[kind]:
                raise FieldError(f"{value} is out of range for the type {kind}")
        elif isinstance(node, UnionSchema):
            branch = node.schemas[self._index(len(node.schemas), "the union has no branch")]
            value = self._read(branch, depth)
            return self._in_union(node, branch, value) if self._as_json else value
        elif kind == "null":
            return None
        elif isinstance(node, RecordSchema):
            return self._record(node, _deeper(depth))
        elif isinstance(node, Container):
            return self._container(node, _deeper(depth))
        elif isinstance(node, EnumSchema):
            return node.symbols[self._index(len(node.symbols), "the enum has no symbol")]
        elif kind == "boolean":
            (value,) = self._take(1)
            if value > 1:
                raise FieldError(f"the byte {value} is not a boolean")
            return bool(value)
        elif kind in _FLOATS:
            (value,) = _FLOATS[kind].unpack(self._take(_FLOATS[kind].size))
        else:
            value = self._take(node.size if isinstance(node, FixedSchema) else self._long())
        return self._scalar(node, value)

    def _scalar(self, node: Schema, value: Any) -> Any:
        # Only a decimal can fail to convert, and validation must agree with decoding on that.
        if not self._as_json and not (isinstance(value, bytes) and logical_type(node) == "decimal"):
            return value
        try:
            return to_json(node, value)
        except ValueError as error:
            raise FieldError(str(error)) from None

    def _record(self, record: RecordSchema, depth: int) -> dict[str, Any]:
        fields = record.fields
        self._count_values(len(fields))
        value = {}
        try:
            for field in fields:
                value[field.name] = self._read(field.type, depth)
        except FieldError as error:
            raise error.under(field.name) from None
        return value

    def _container(self, node: Container, depth: int) -> Any:
        is_map, item_type = node.type == "map", element(node)
        items: dict[str | int, Any] = {}
        while count := self._long():
            # A negative count is followed by the block's size, by which a reader may skip it.
            end = self._long() + self._position if count < 0 else None
            self._count_values(abs(count))
            for _ in range(abs(count)):
                key = self._string() if is_map else len(items)
                try:
                    if key in items:
                        raise FieldError("the map has this key twice")
                    items[key] = self._read(item_type, depth)
                except FieldError as error:
                    raise error.under(key) from None
            if end not in (None, self._position):
                raise FieldError("a block's items do not have the size that it declares")
        return items if is_map else list(items.values())

    def _in_union(self, union: UnionSchema, branch: Schema, value: Any) -> Any:
        """The plain value, unless encoding that would choose another branch."""
        others = [each for each in union.schemas if each is not branch and each.type != "null"]
        if value is None or not (others or wrapped_branch(union, value)):
            return value
        self._converter = self._converter or Converter()
        choice = self._converter.choose(union, value)
        is_misread = isinstance(choice, Choice) and not choice.is_plain(branch)
        return {label(branch): value} if is_misread else value

    def _count_values(self, count: int) -> None:
        self._values_left -= count
        if self._values_left < 0:
            raise FieldError(f"it declares too many values for {len(self._payload)} bytes")

    def _index(self, count: int, complaint: str) -> int:
        index = self._long()
        if not 0 <= index < count:
            raise FieldError(f"{complaint} with the index {index}")
        return index

    def _string(self) -> str:
        try:
            return self._take(self._long()).decode()
        except UnicodeDecodeError:
            raise FieldError("the string is not UTF-8") from None

    def _take(self, size: int) -> bytes:
        start, end = self._position, self._position + size
        if size < 0:
            raise FieldError(f"the length {size} is negative")
        if end > len(self._payload):
            raise FieldError(_ENDS_EARLY)
        self._position = end
        return self._payload[start:end]

    def _long(self) -> int:
        zigzag = shift = 0
        while shift < 70:
            try:
                byte = self._payload[self._position]
            except IndexError:
                raise FieldError(_ENDS_EARLY) from None
            self._position += 1
            zigzag |= (byte & 0x7F) << shift
            if byte < 0x80:
                return (zigzag >> 1) ^ -(zigzag & 1)
            shift += 7
        raise FieldError("a number is longer than 10 bytes")


def _deeper(depth: int) -> int:
    if depth >= MAX_RECORD_DEPTH:
        raise InvalidRecordError(
            f"The record is nested too deeply: the limit is {MAX_RECORD_DEPTH} levels"
        )
    return depth + 1

"""The columns of a Protobuf message, and its records in them.

The protobuf library parses the records, and each field is then taken from all of them at once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, compress
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import pyarrow as pa
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from kbroker.columns import logical_types as logical
from kbroker.columns import protobuf_types
from kbroker.columns import typed_limits as limits
from kbroker.columns.column_values import Column, converted
from kbroker.columns.nesting import json_text, list_of, map_of, spread, struct_of, table_of
from kbroker.columns.protobuf_batches import parse_all
from kbroker.columns.protobuf_types import Extract
from kbroker.schemas.avro.record_errors import FieldError
from kbroker.schemas.protobuf.any_payloads import ANY
from kbroker.schemas.protobuf.records import MAX_ANY_DEPTH, RecordCodec, messages_in
from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError

# A field hides a message's attribute of the same name, and reading a record needs these.
_MESSAGE_ATTRIBUTES = {
    *("ByteSize", "DESCRIPTOR", "DiscardUnknownFields", "HasExtension"),
    *("HasField", "IsInitialized", "ListFields", "SerializeToString"),
}
_STORED_TYPES = {
    FieldDescriptor.CPPTYPE_BOOL: pa.bool_(),
    FieldDescriptor.CPPTYPE_INT32: pa.int64(),
    FieldDescriptor.CPPTYPE_INT64: pa.int64(),
    FieldDescriptor.CPPTYPE_UINT32: pa.int64(),
    FieldDescriptor.CPPTYPE_FLOAT: pa.float64(),
    FieldDescriptor.CPPTYPE_DOUBLE: pa.float64(),
    FieldDescriptor.CPPTYPE_STRING: pa.binary(),
}


def decode_protobuf(
    codec: RecordCodec, message_indexes: tuple[int, ...], contents: list[bytes]
) -> tuple[pa.Table, dict[int, str]]:
    """`contents` are what follows these message indexes in each payload."""
    root = codec.message_at(message_indexes)
    plan = _Plan(codec, root)
    messages, reasons = parse_all(root, contents)
    indexes: Sequence[int] = range(len(contents))
    if reasons:
        indexes = [at for at in indexes if at not in reasons]
    if plan.wide_fields or plan.in_json:
        by_index = dict(zip(indexes, messages, strict=True))
        for at, message in by_index.items():
            if field := plan.field_past_cells(message, len(contents[at])):
                reasons[at] = limits.too_many_cells(field.full_name)
        indexes = [at for at in indexes if at not in reasons]
        messages = [by_index[at] for at in indexes]
    return table_of(plan.records(messages), indexes, reasons)


class _Part(NamedTuple):
    extract: Extract
    cells: int = 1  # What one value takes in Arrow, even if it is null.


class _Plan:
    def __init__(self, codec: RecordCodec, root: Descriptor) -> None:
        # The repeated fields whose items may take more cells than their bytes allow.
        self.wide_fields: dict[FieldDescriptor, int] = {}
        self._codec = codec
        self.in_json: set[Descriptor] = set()
        self._budget = limits.FieldBudget()
        self._part = self._message(root, None, limits.Place())

    def records(self, messages: list[Any]) -> Column:
        column = self._part.extract(messages)
        if pa.types.is_struct(column.values.type):
            return column
        return struct_of([("value", column)], len(messages))

    def field_past_cells(self, root: Any, size: int) -> FieldDescriptor | None:
        left = limits.MAX_FREE_CELLS + limits.MAX_CELLS_PER_BYTE * size
        with suppress(InvalidRecordError):  # Making the JSON text names an `Any`'s fault.
            for field, cells in self._cells(root, 0):
                if (left := left - cells) < 0:
                    return field
        return None

    def _cells(self, root: Any, any_depth: int) -> Iterator[tuple[FieldDescriptor, int]]:
        message: Any
        for message in messages_in(root):
            is_json = any_depth or message.DESCRIPTOR in self.in_json
            for field, value in message.ListFields():
                count = len(value) if field.is_repeated else 1
                yield field, count * self.wide_fields.get(field, 0)
                if is_json:
                    yield field, _name_cells(field) + count * _item_cells_in_json(field)
            is_any = message.DESCRIPTOR.full_name == ANY and any_depth < MAX_ANY_DEPTH
            if is_any and (inner := self._codec.unpacked(message)) is not None:
                yield message.DESCRIPTOR.fields[1], _default_cells(inner.DESCRIPTOR)
                yield from self._cells(inner, any_depth + 1)

    def _message(
        self, message: Descriptor, field: FieldDescriptor | None, place: limits.Place
    ) -> _Part:
        if protobuf_types.is_wrapper(message):
            return self._field(message.fields_by_name["value"], place)
        if extract := protobuf_types.single_value(message, field):
            return _Part(extract)
        if protobuf_types.is_json(message) or place.has_no_columns(message.full_name):
            self._note_in_json(message)
            return _Part(partial(converted, convert=self._json_text, to=pa.string()))
        fields = {each.name: each for each in message.fields}
        if hiding := sorted(_MESSAGE_ATTRIBUTES.intersection(fields)):
            raise InvalidSchemaError(
                f"the protobuf library cannot read the field {message.full_name}.{hiding[0]}"
            )
        if message.extension_ranges:
            extensions = message.file.pool.FindAllExtensions(message)
            fields |= {each.full_name: each for each in sorted(extensions, key=_number)}
        self._budget.spend(len(fields))
        parts = {
            name: self._field(each, place.inside(message.full_name, name))
            for name, each in fields.items()
        }

        def structs(messages: list[Any]) -> Column:
            columns = [(name, part.extract(messages)) for name, part in parts.items()]
            return struct_of(columns, len(messages))

        return _Part(structs, 1 + sum(part.cells for part in parts.values()))

    def _field(self, field: FieldDescriptor, place: limits.Place) -> _Part:
        """Its part extracts from the messages that have the field."""
        get: Callable[[Any], Any] = attrgetter(field.name)
        has = methodcaller("HasField", field.name)
        if field.is_extension:
            get, has = lambda each: each.Extensions[field], methodcaller("HasExtension", field)
        if field.is_repeated:
            return self._repeated(field, get, place.inside(field.full_name))
        item = self._item(field, place)
        if not field.has_presence:
            return _Part(lambda messages: item.extract(list(map(get, messages))), item.cells)

        def optional(messages: list[Any]) -> Column:
            is_present = list(map(has, messages))
            column = item.extract(list(map(get, compress(messages, is_present))))
            return spread(column, pa.array(is_present, pa.bool_()))

        return _Part(optional, item.cells)

    def _repeated(
        self, field: FieldDescriptor, get: Callable[[Any], Any], place: limits.Place
    ) -> _Part:
        entry: Any = field.message_type
        is_map = entry is not None and entry.GetOptions().map_entry
        parts = [self._item(each, place) for each in (entry.fields if is_map else [field])]
        self._note_cells(field, sum(part.cells for part in parts))

        def lists(messages: list[Any]) -> Column:
            values = list(map(get, messages))
            return list_of(map(len, values), parts[0].extract(list(chain.from_iterable(values))))

        def maps(messages: list[Any]) -> Column:
            entries: list[list[tuple[Any, Any]]] = []
            misfits = {}
            for each in map(get, messages):
                try:  # The library's order of keys changes from one process to the next.
                    entries.append(sorted(each.items()))
                except UnicodeDecodeError:
                    misfits[len(entries)] = FieldError("a key is not UTF-8")
                    entries.append([])
            keys = parts[0].extract([key for pairs in entries for key, _ in pairs])
            items = parts[1].extract([item for pairs in entries for _, item in pairs])
            column = map_of(map(len, entries), keys.values, items)
            return column._replace(misfits={**column.misfits, **misfits})

        return _Part(maps if is_map else lists)

    def _item(self, field: FieldDescriptor, place: limits.Place) -> _Part:
        """Its part extracts from single values of the field's type."""
        if field.message_type:
            return self._message(field.message_type, field, place)
        if field.enum_type:
            return _enum(field.enum_type)
        if field.type == FieldDescriptor.TYPE_STRING:
            return _Part(_strings)
        if field.cpp_type == FieldDescriptor.CPPTYPE_UINT64:
            return _Part(_unsigned)
        return _Part(lambda values: Column(pa.array(values, _STORED_TYPES[field.cpp_type])))

    def _note_in_json(self, root: Descriptor) -> None:
        pending = [root]
        while pending:
            if (message := pending.pop()) not in self.in_json:
                self.in_json.add(message)
                pending += filter(None, (field.message_type for field in message.fields))

    def _note_cells(self, field: FieldDescriptor, cells_of_item: int) -> None:
        if cells_of_item > limits.MAX_CELLS_PER_BYTE:
            self.wide_fields[field] = max(cells_of_item, self.wide_fields.get(field, 0))

    def _json_text(self, message: Any) -> str:
        return json_text(self._codec.to_json(message))


@lru_cache(4096)
def _item_cells_in_json(field: FieldDescriptor) -> int:
    """What the schema's names add to the text of each of the field's values."""
    inner: Any = field.message_type
    if inner and inner.GetOptions().map_entry:
        return _item_cells_in_json(inner.fields[1])
    if field.enum_type:
        return limits.cells_of_longest(each.name for each in field.enum_type.values)
    return _default_cells(inner) if inner else 0


@lru_cache(4096)
def _default_cells(message: Descriptor) -> int:
    """JSON text also has the fields that a message leaves at their defaults."""
    fields = [each for each in message.fields if not each.has_presence]
    enums = [each for each in fields if each.enum_type]
    return sum(map(_name_cells, fields)) + sum(map(_item_cells_in_json, enums))


def _name_cells(field: FieldDescriptor) -> int:
    return limits.cells_of_longest([field.full_name if field.is_extension else field.name])


def _number(field: FieldDescriptor) -> int:
    return int(field.number)


def _enum(enum: EnumDescriptor) -> _Part:
    """The first name of each number, or the digits of a number that an open enum does not name."""
    names = {value.number: value.name for value in reversed(list(enum.values))}

    def extract(numbers: list[int]) -> Column:
        return Column(pa.array([names.get(each) or str(each) for each in numbers], pa.string()))

    return _Part(extract, limits.cells_of_longest(names.values()))


def _unsigned(numbers: list[int]) -> Column:
    return Column(pa.array(numbers, pa.uint64()).cast(pa.decimal128(logical.PRECISION, 0)))


def _strings(values: list[str | bytes]) -> Column:
    try:
        return Column(pa.array(values, pa.string()))
    except pa.ArrowInvalid:
        return converted(values, _utf8, pa.string())


def _utf8(value: str | bytes) -> str:
    if isinstance(value, bytes):  # proto2 does not check its strings.
        raise ValueError("the string is not UTF-8")
    return value

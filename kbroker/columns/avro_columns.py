"""The columns of an Avro schema, and its records in them."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from avro.schema import EnumSchema, FixedSchema, RecordSchema, Schema, UnionSchema

from kbroker.columns import avro_reader as readers
from kbroker.columns import logical_types as logical
from kbroker.columns import typed_limits as limits
from kbroker.columns.column_values import Column, converted
from kbroker.columns.connect_types import DECIMAL, Conversion, connect_conversion
from kbroker.columns.nesting import json_text, list_of, map_of, spread, struct_of, table_of
from kbroker.schemas.avro import decoder, model
from kbroker.schemas.avro.schema import AvroSchema
from kbroker.schemas.schema import InvalidRecordError

_VALUES = readers.Allowance(decoder.MAX_FREE_VALUES, decoder.MAX_VALUES_PER_BYTE)
_CELLS = readers.Allowance(limits.MAX_FREE_CELLS, limits.MAX_CELLS_PER_BYTE)
_FLOATS = {"float": pa.float32(), "double": pa.float64()}
_WIDER = {"int": "long", "float": "double"}
_SCALARS: dict[str, tuple[Callable[[], readers.Reader], pa.DataType]] = {
    "null": (readers.Reader, pa.null()),
    "boolean": (readers.BooleanReader, pa.bool_()),
    "int": (partial(readers.IntReader, -(2**31), 2**31 - 1), pa.int64()),
    "long": (readers.LongReader, pa.int64()),
    "string": (readers.StringReader, pa.string()),
    "bytes": (readers.BytesReader, pa.binary()),
}


def decode_avro(schema: AvroSchema, payloads: list[bytes]) -> tuple[pa.Table, dict[int, str]]:
    reasons: dict[int, str] = {}
    indexes: range | list[int] = range(len(payloads))
    plan = _Plan(schema.root)
    if plan.has_json:  # The readers count neither the values nor the depth inside JSON.
        reasons = {at: why for at in indexes if (why := _why_invalid(schema, payloads[at]))}
    while True:
        if reasons:
            indexes = [at for at in indexes if at not in reasons]
        refused = plan.read([payloads[at] for at in indexes] if reasons else payloads)
        if not refused:
            return table_of(plan.records(), indexes, reasons)
        for at, cause in refused.items():
            reasons[indexes[at]] = _why_invalid(schema, payloads[indexes[at]]) or cause
        plan = _Plan(schema.root)


def _why_invalid(schema: AvroSchema, payload: bytes) -> str | None:
    try:
        schema.validate(payload)
    except InvalidRecordError as error:
        return str(error)
    return None


class _Part(NamedTuple):
    reader: readers.Reader
    column: Callable[[], Column]  # Of what the reader has read.
    cells: int = 1  # What one value takes in Arrow, even if it is null.


class _Plan:
    """The readers of a schema, for one list of payloads."""

    def __init__(self, root: Schema) -> None:
        self.has_json = False
        self._root = root
        self._budget = limits.FieldBudget()
        self._part = self._plan(root, limits.Place())

    def read(self, payloads: list[bytes]) -> dict[int, str]:
        if self._root.type == "bytes":  # Confluent's serializers write no length here.
            self._part.reader.values.extend(payloads)
            return {}
        return readers.read_all(self._part.reader, payloads, _VALUES, _CELLS)

    def records(self) -> Column:
        column = self._part.column()
        if isinstance(self._root, RecordSchema) and pa.types.is_struct(column.values.type):
            return column
        return struct_of([("value", column)], len(column.values))

    def _plan(self, node: Schema, place: limits.Place) -> _Part:
        if isinstance(node, UnionSchema):
            return self._union(node, place)
        if isinstance(node, EnumSchema):
            return _enum(node)
        if not isinstance(node, RecordSchema | model.Container):
            return _scalar(node)
        if place.has_no_columns(id(node)):
            self.has_json = True
            reader = readers.CallbackReader(partial(_read_as_json, node, place.path or "value"))
            return _Part(reader, lambda: Column(pa.array(reader.values, pa.string())))
        if isinstance(node, RecordSchema):
            return self._record(node, place)
        return self._container(node, place)

    def _record(self, node: RecordSchema, place: limits.Place) -> _Part:
        self._budget.spend(len(node.fields))
        parts = {
            field.name: self._plan(field.type, place.inside(id(node), field.name))
            for field in node.fields
        }
        reader = readers.RecordReader([part.reader for part in parts.values()])

        def column() -> Column:
            fields = [(name, part.column()) for name, part in parts.items()]
            return _as_logical(node, struct_of(fields, reader.count))

        return _Part(reader, column, 1 + sum(part.cells for part in parts.values()))

    def _container(self, node: model.Container, place: limits.Place) -> _Part:
        items = self._plan(model.element(node), place.inside(id(node)))
        is_map = node.type == "map"
        too_many = limits.too_many_cells(place.path or "value")
        reader = readers.ContainerReader(items.reader, is_map, items.cells, too_many)

        def column() -> Column:
            counts: list[Any] = reader.values
            if is_map:
                return map_of(counts, pa.array(reader.keys, pa.string()), items.column())
            return list_of(counts, items.column())

        return _Part(reader, column)

    def _union(self, node: UnionSchema, place: limits.Place) -> _Part:
        names = _member_names(node)
        is_struct = len(set(names) - {None}) > 1
        self._budget.spend(len(names) if is_struct else 0)
        inner = place.inside(id(node)) if is_struct else place
        parts = [self._plan(branch, inner) for branch in node.schemas]
        reader = readers.UnionReader([part.reader for part in parts])

        def column() -> Column:
            chosen = pa.array(reader.values, pa.int64())
            members: dict[str, Column] = {}
            for index, (name, part) in enumerate(zip(names, parts, strict=True)):
                if name is not None:
                    member = spread(part.column(), pc.equal(chosen, index))
                    if name in members:  # Plain numbers, which have no misfits.
                        member = Column(pc.coalesce(members[name].values, member.values))
                    members[name] = member
            if not is_struct:
                return next(iter(members.values()), Column(pa.nulls(len(chosen))))
            whole = struct_of(members.items(), len(chosen))
            if None not in names:
                return whole
            is_null = pc.equal(chosen, names.index(None))
            return whole._replace(values=pc.if_else(is_null, None, whole.values))

        cells = [part.cells for name, part in zip(names, parts, strict=True) if name is not None]
        return _Part(reader, column, sum(cells) or 1)


def _member_names(union: UnionSchema) -> list[str | None]:
    """None stands for null. A plain int shares the name of a long, and a float that of a double."""

    def short_name(branch: Schema) -> str:
        return model.label(branch).rpartition(".")[2]

    counts = Counter(map(short_name, union.schemas))
    plain = {each.type for each in union.schemas if _conversion(each, pa.int64()) is None}

    def name(branch: Schema) -> str | None:
        if branch.type == "null":
            return None
        wider = _WIDER.get(branch.type, "")
        if wider and branch.type in plain and (wider in plain or wider not in counts):
            return wider
        return short_name(branch) if counts[short_name(branch)] == 1 else model.label(branch)

    return list(map(name, union.schemas))


def _enum(node: EnumSchema) -> _Part:
    reader = readers.IntReader(0, len(node.symbols) - 1)

    def column() -> Column:
        return Column(pa.array(node.symbols, pa.string()).take(pa.array(reader.values, pa.int64())))

    return _Part(reader, column, limits.cells_of_longest(node.symbols))


def _scalar(node: Schema) -> _Part:
    if stored := _FLOATS.get(node.type):
        floats = readers.FixedReader(stored.byte_width)
        return _Part(floats, lambda: _floats(floats.values, stored))
    reader: readers.Reader
    if isinstance(node, FixedSchema):
        reader, stored = readers.FixedReader(node.size), pa.binary()
    else:
        make_reader, stored = _SCALARS[node.type]
        reader = make_reader()
    return _Part(reader, lambda: _as_logical(node, Column(pa.array(reader.values, stored))))


def _floats(values: list[Any], stored: pa.DataType) -> Column:
    buffers = [None, pa.py_buffer(b"".join(values))]
    return Column(pa.Array.from_buffers(stored, len(values), buffers).cast(pa.float64()))


def _as_logical(node: Schema, column: Column) -> Column:
    convert = _conversion(node, column.values.type)
    return convert(column.values) if convert else column


def _conversion(node: Schema, stored: pa.DataType) -> Conversion | None:
    properties, name = model.properties(node), model.logical_type(node) or ""
    connect_name, parameters = properties.get("connect.name"), properties.get("connect.parameters")
    # Connect's decimal comes first, since its converter makes up a precision of 64.
    if not name or (name, connect_name) == ("decimal", DECIMAL):
        convert = connect_conversion(connect_name, parameters, stored)
        if convert or not name:
            return convert
    if name == "decimal":
        precision, scale = model.precision_and_scale(node)
        return lambda data: logical.decimals(logical.unscaled_numbers(data), precision, scale)
    if name == "date":
        return logical.dates
    if name.startswith("time-"):
        return partial(logical.times, digits=model.FRACTION_DIGITS[name])
    if digits := model.FRACTION_DIGITS.get(name):
        return partial(logical.timestamps, digits=digits, is_local=name.startswith("local-"))
    if name == "uuid" and isinstance(node, FixedSchema):
        return lambda data: converted(data.to_pylist(), _uuid_text, pa.string())
    return None


def _uuid_text(data: bytes) -> str:
    return str(UUID(bytes=data))


def _read_as_json(node: Schema, field: str, payload: bytes, position: int) -> tuple[str, int]:
    value, end = decoder.Decoder(payload, as_json=True).read_part(node, position)
    allowed = limits.MAX_CELLS_PER_BYTE * (1 + end - position)
    if limits.cells_of_json(value) <= allowed:
        text = json_text(value)
        if limits.cells_of_longest([text]) <= allowed:
            return text, end
    raise ValueError(limits.too_many_cells(field))

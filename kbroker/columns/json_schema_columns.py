"""The columns of a JSON Schema, and its records in them.

A valid record is read as plain JSON, starting from the columns that the schema declares. So what
the schema leaves open gets columns too.
"""

from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.bounded_validation import invalid_records, needs_bound
from kbroker.columns.column_values import Column, converted
from kbroker.columns.connect_types import DECIMAL, Conversion, connect_conversion, from_base64
from kbroker.columns.evolution import merge_columns
from kbroker.columns.json_columns import VALUE_FIELD
from kbroker.columns.json_schema_types import Declared, declared_of
from kbroker.columns.logical_types import PRECISION
from kbroker.columns.names import field_name
from kbroker.columns.nesting import NANOS_SUFFIX, list_of, spread, struct_of, table_of
from kbroker.columns.plain_json import read_json
from kbroker.schemas.avro.record_errors import FieldError
from kbroker.schemas.formats import parse
from kbroker.schemas.json_schema import values
from kbroker.schemas.json_schema.schema import JsonSchema
from kbroker.schemas.schema import InvalidRecordError, SchemaSource

# Gives a value as its column reads it, which is mostly the same object. Raises `FieldError`.
_Respell = Callable[[Any], Any]
_DIGITS_OF_ANY_DOUBLE = 15


class _Part(NamedTuple):
    stored: pa.DataType
    respell: _Respell | None = None
    convert: Conversion | None = None


def decode_json_schema(
    source: SchemaSource, payloads: list[bytes], columns: pa.Schema, evolve: bool
) -> tuple[pa.Table, dict[int, str]]:
    schema = cast(JsonSchema, parse(source))
    root = _root(schema)
    reasons: dict[int, str] = {}
    read: Callable[[bytes], Any] = schema.read
    if payloads and needs_bound(schema.bundle):
        reasons, read = invalid_records(source, payloads), _read_valid
    texts = []
    for index, payload in enumerate(payloads):
        if index in reasons:
            continue
        try:
            document = read(payload)
            if root.respell and (respelled := root.respell(document)) is not document:
                payload = values.write(respelled).encode()
            texts.append(payload)
        except InvalidRecordError as error:
            reasons[index] = str(error)
        except FieldError as error:
            reasons[index] = str(error.for_user())
        except RecursionError:
            reasons[index] = "The JSON document is nested too deeply"
    indexes = [at for at in range(len(payloads)) if at not in reasons]
    declared = merge_columns(pa.schema([]), pa.schema(list(root.stored)))
    rows = pa.array([], pa.struct(list(declared)))
    if texts:
        # A declared type comes first. Whether the known column can hold it is for the caller.
        start = merge_columns(declared, columns, widen=False)
        rows, faults, *_ = read_json(pa.array(texts, pa.binary()), start, evolve=evolve)
        if faults:
            rows = rows.filter([at not in faults for at in range(len(rows))])
            reasons |= {indexes[at]: fault for at, fault in faults.items()}
            indexes = [at for at in indexes if at not in reasons]
    return table_of(root.convert(rows) if root.convert else Column(rows), indexes, reasons)


def _read_valid(payload: bytes) -> Any:
    return values.read_record(payload.decode())


@lru_cache(256)
def _root(schema: JsonSchema) -> _Part:
    declared = declared_of(schema.bundle)
    if declared is None:
        return _Part(pa.struct([]))
    if declared.properties:
        return _object(declared)
    whole = _object(Declared("object", {}, {VALUE_FIELD: declared}))
    respell = whole.respell

    def respell_bare(value: Any) -> Any:
        return respell({VALUE_FIELD: value})[VALUE_FIELD] if respell else value

    return whole._replace(respell=respell_bare)


def _part(declared: Declared) -> _Part:
    if declared.items:
        return _array(_part(declared.items))
    name, parameters = map(declared.annotations.get, ("title", "connect.parameters"))
    if declared.kind == "number" and name == DECIMAL:
        # Connect writes it as a number, all of whose digits only its other form gets past Arrow.
        convert = connect_conversion(name, parameters, pa.string())
        if convert and parameters and abs(scale := int(parameters["scale"])) <= PRECISION:
            return _Part(pa.string(), partial(_as_base64, scale), convert)
    part = _object(declared) if declared.properties else _SCALARS[declared.kind]
    if convert := connect_conversion(name, parameters, part.stored):
        return part._replace(convert=convert)
    if declared.kind == "string" and declared.annotations.get("connect.type") == "bytes":
        return part._replace(convert=_bytes)
    return part


def _object(declared: Declared) -> _Part:
    parts = {name: _part(each) for name, each in declared.properties.items()}
    respells = [(name, part.respell) for name, part in parts.items() if part.respell]
    conversions = {name: part.convert for name, part in parts.items() if part.convert}

    def respell(value: Any) -> Any:
        if type(value) is not dict:
            return value
        result = value
        try:
            for name, respell_member in respells:
                member = value.get(name)
                if member is not None and (respelled := respell_member(member)) is not member:
                    result = dict(value) if result is value else result
                    result[name] = respelled
        except FieldError as error:
            raise error.under(name) from None
        return result

    def convert(structs: pa.StructArray) -> Column:
        present = structs.drop_null()
        members = zip(map(field_name, present.type), present.flatten(), strict=True)
        fields = [(name, conversions.get(name, Column)(array)) for name, array in members]
        # The known columns may have one for a timestamp's nanoseconds, which no property may fill.
        taken = {name + NANOS_SUFFIX for name in conversions}
        fields = [(name, _refused(each) if name in taken else each) for name, each in fields]
        return spread(struct_of(fields, len(present)), structs.is_valid())

    stored = pa.struct([(name, part.stored) for name, part in parts.items()])
    return _Part(stored, respell if respells else None, convert if conversions else None)


def _array(items: _Part) -> _Part:
    _, respell_item, convert_items = items

    def respell(value: Any) -> Any:
        if type(value) is not list or respell_item is None:
            return value
        result: list[Any] = []
        try:
            result.extend(map(respell_item, value))
        except FieldError as error:
            raise error.under(len(result)) from None
        return value if all(new is old for new, old in zip(result, value, strict=True)) else result

    def convert(lists: pa.ListArray) -> Column:
        present = lists.drop_null()
        counts = pc.list_value_length(present).to_pylist()
        column = (convert_items or Column)(present.flatten())
        return spread(list_of(counts, column), lists.is_valid())

    return _Part(
        pa.list_(items.stored),
        respell if respell_item else None,
        convert if convert_items else None,
    )


def _refused(column: Column) -> Column:
    error = FieldError("this name is kept for the nanoseconds of a timestamp")
    positions = pc.indices_nonzero(column.values.is_valid()).to_pylist()
    return Column(pa.nulls(len(column.values)), dict.fromkeys(positions, error))


def _as_integer(value: Any) -> Any:
    """JSON Schema calls 1.0 an integer, and plain JSON would make doubles of its column."""
    if type(value) is int or not values.is_integer(value):
        return value
    if abs(value) > 2**63:
        raise FieldError("the integer does not fit 64 bits")
    return int(value)


def _exact_as_double(value: Any) -> Any:
    """A double holds a number if it prints as that number, to as many digits as the number has."""
    if isinstance(value, Decimal):
        text = str(value)
        if len(text) > _DIGITS_OF_ANY_DOUBLE or "E" in text:
            digits = len("".join(map(str, value.as_tuple().digits)).rstrip("0")) or 1
            nearest = float(value)
            if value not in (Decimal(repr(nearest)), Decimal(f"{nearest:.{digits}g}")):
                raise FieldError(f"a column of doubles would round {text[:40]}")
    return value


def _as_base64(scale: int, value: Any) -> Any:
    if not values.is_number(value):
        return value
    unscaled = Fraction(value) * Fraction(10) ** scale
    if unscaled.denominator != 1:
        raise FieldError(f"the decimal has more than {scale} digits after the point")
    size = unscaled.numerator.bit_length() // 8 + 1
    return b64encode(unscaled.numerator.to_bytes(size, signed=True)).decode()


def _bytes(texts: pa.Array) -> Column:
    return converted(texts.to_pylist(), from_base64, pa.binary())


_SCALARS = {
    "boolean": _Part(pa.bool_()),
    "integer": _Part(pa.int64(), _as_integer),
    "number": _Part(pa.float64(), _exact_as_double),
    "string": _Part(pa.string()),
}

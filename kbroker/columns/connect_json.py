"""Reads what Kafka Connect's JsonConverter writes by default: `{"schema": ..., "payload": ...}`."""

import json
from base64 import b64decode
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal, localcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns import nesting
from kbroker.columns.column_values import Column, converted
from kbroker.columns.connect_types import DECIMAL, connect_conversion
from kbroker.schemas.avro.limits import MAX_DECIMAL_DIGITS
from kbroker.schemas.avro.record_errors import FieldError

ENVELOPE_START = b'{"schema"'
_PAYLOAD = b',"payload":'
_MAX_DEPTH = 30
_EXACT_JSON = json.JSONDecoder(parse_float=Decimal)


class Envelope(NamedTuple):
    schema: str  # As text, to group records by.
    payload: Any


def envelope_of(data: bytes) -> Envelope | None:
    """None unless it is JSON with exactly the two fields, and its schema has a type."""
    head, _, tail = data.partition(_PAYLOAD)
    # The schema is most of a record, and the same in all, so it is parsed once.
    if tail.endswith(b"}") and (schema := _schema_in(head)):
        with suppress(ValueError, ArithmeticError, RecursionError):
            return Envelope(schema, _EXACT_JSON.decode(tail[:-1].decode()))
    with suppress(ValueError, ArithmeticError, RecursionError):
        match _EXACT_JSON.decode(data.decode()):
            case {"schema": {"type": str()} as found, "payload": payload, **others} if not others:
                return Envelope(json.dumps(found, default=float), payload)
    return None


@lru_cache(16)
def _schema_in(head: bytes) -> str | None:
    with suppress(ValueError, RecursionError):
        match json.loads(head + b"}"):
            case {"schema": {"type": str()} as found, **others} if not others:
                return json.dumps(found)
    return None


@lru_cache(16)
def struct_fields(schema: str) -> dict[str, Any] | None:
    """The schemas of a struct's fields by their names, or None if it is no struct of Connect's."""
    with suppress(KeyError, TypeError):
        if (parsed := json.loads(schema))["type"] == "struct":
            return {each["field"]: each for each in parsed["fields"]}
    return None


def enveloped_structs(values: pa.BinaryArray, among: pa.Array) -> dict[str, dict[int, Any]]:
    """For each schema, the payloads of the values that surely are Connect's, by position."""
    positions = pc.indices_nonzero(pc.starts_with(values, ENVELOPE_START))
    if positions:
        positions = positions.filter(pc.is_in(positions, among))
    groups: dict[str, dict[int, Any]] = {}
    for at, value in zip(positions.to_pylist(), values.take(positions).to_pylist(), strict=True):
        found = envelope_of(value)
        if found and isinstance(found.payload, dict) and struct_fields(found.schema):
            groups.setdefault(found.schema, {})[at] = found.payload
    return groups


def decode_structs(
    schema: str, payloads: dict[int, Any], reasons: dict[int, str]
) -> tuple[pa.Array, pa.StructArray]:
    """The positions and the rows of the payloads that fit. Each other one gets a reason."""
    positions = list(payloads)
    try:
        column = _column(json.loads(schema), list(payloads.values()), 0)
        if not pa.types.is_struct(column.values.type):
            raise TypeError("it is no struct")
    except (KeyError, TypeError) as error:
        reasons |= dict.fromkeys(positions, f"its Connect schema cannot be used: {error!r:.100}")
        return pa.array([], pa.uint64()), pa.array([], pa.struct([]))
    for at, misfit in column.misfits.items():
        place = f"the field {misfit.path[1:]!r}" if misfit.path else "the payload"
        reasons[positions[at]] = f"{place} does not fit its Connect schema: {misfit.cause}"
    fits = pa.array([at not in column.misfits for at in range(len(positions))])
    return pa.array(positions, pa.uint64()).filter(fits), column.values.filter(fits)


def _column(schema: Any, values: Sequence[Any], depth: int) -> Column:
    """Raises `KeyError` or `TypeError` if the schema is not one of Connect's."""
    kind, name, parameters = schema["type"], schema.get("name"), schema.get("parameters")
    if depth > _MAX_DEPTH:
        raise TypeError("it is nested too deeply")
    if kind in ("struct", "array", "map"):
        column = _nested(schema, values, depth + 1)
    elif kind == "bytes" and name == DECIMAL:
        column = converted(values, partial(_decimal_bytes, parameters=parameters), pa.binary())
    else:
        column = converted(values, *_PRIMITIVES[kind])
    if convert := connect_conversion(name, parameters, column.values.type):
        logical = convert(column.values)
        return logical._replace(misfits={**logical.misfits, **column.misfits})
    return column


def _nested(schema: Any, values: Sequence[Any], depth: int) -> Column:
    is_object = schema["type"] == "struct" or (
        schema["type"] == "map" and schema["keys"]["type"] == "string"
    )
    is_present = [isinstance(each, dict if is_object else list) for each in values]
    present = [each for each, is_there in zip(values, is_present, strict=True) if is_there]
    if schema["type"] == "struct":
        column = _struct(schema["fields"], present, depth)
    elif schema["type"] == "array":
        items = _column(schema["items"], [item for each in present for item in each], depth)
        column = nesting.list_of(map(len, present), items)
    elif is_object:
        keys = converted((key for each in present for key in each), _text, pa.string())
        items = _column(schema["values"], [v for each in present for v in each.values()], depth)
        items = items._replace(misfits={**items.misfits, **keys.misfits})
        column = nesting.map_of(map(len, present), keys.values.fill_null(""), items)
    else:  # Any other map is written as a list of pairs.
        names = "key", "value"
        fields = [{**schema[f"{name}s"], "field": name} for name in names]
        pairs = [pair for each in present for pair in each]
        entries = [
            dict(zip(names, pair, strict=True)) if isinstance(pair, list) and len(pair) == 2 else 0
            for pair in pairs
        ]
        items = _nested({"type": "struct", "fields": fields}, entries, depth)
        column = nesting.list_of(map(len, present), items)
    column = nesting.spread(column, pa.array(is_present, pa.bool_()))
    misfits = {
        at: FieldError(f"it is no {schema['type']}")
        for at, each in enumerate(values)
        if each is not None and not is_present[at]
    }
    return column._replace(misfits={**column.misfits, **misfits})


def _struct(fields: Any, objects: list[dict[str, Any]], depth: int) -> Column:
    schemas = {_text(each["field"], TypeError): each for each in fields}
    columns = [
        (name, _column(schema, [each.get(name) for each in objects], depth))
        for name, schema in schemas.items()
    ]
    column = nesting.struct_of(columns, len(objects))
    misfits = {
        at: FieldError("the schema lacks it").under(min(each.keys() - schemas.keys()))
        for at, each in enumerate(objects)
        if not each.keys() <= schemas.keys()
    }
    return column._replace(misfits={**column.misfits, **misfits})


def _integer(value: Any) -> int:
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise ValueError("it is no integer of 64 bits")
    return value


def _float(value: Any) -> float:
    if type(value) in (Decimal, float) or value in ("NaN", "Infinity", "-Infinity"):
        return float(value)
    if type(value) is not int or abs(value) > 2**53:
        raise ValueError("it is no number that a double holds")
    return float(value)


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("it is no boolean")
    return value


def _text(value: Any, error: type[Exception] = ValueError) -> str:
    with suppress(AttributeError, UnicodeError):  # JSON can spell half of a surrogate pair.
        value.encode()
        return str(value)
    raise error("it is no text")


def _bytes(value: Any) -> bytes:
    return b64decode(_text(value), validate=True)


def _decimal_bytes(value: Any, parameters: Any) -> bytes:
    """With `decimal.format=NUMERIC` a decimal is a JSON number."""
    if type(value) not in (Decimal, int):
        return _bytes(value)
    with suppress(ArithmeticError), localcontext(prec=MAX_DECIMAL_DIGITS, Emax=MAX_DECIMAL_DIGITS):
        scale = int(parameters["scale"])
        unscaled = int(Decimal(value).scaleb(scale))
        if Decimal(unscaled).scaleb(-scale) == value:
            return unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    raise ValueError("the decimal has more digits than its schema allows")


_PRIMITIVES: dict[str, tuple[Callable[[Any], Any], pa.DataType]] = {
    **dict.fromkeys(["int8", "int16", "int32", "int64"], (_integer, pa.int64())),
    **dict.fromkeys(["float", "double"], (_float, pa.float64())),
    "boolean": (_boolean, pa.bool_()),
    "string": (_text, pa.string()),
    "bytes": (_bytes, pa.binary()),
}

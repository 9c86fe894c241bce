"""Compares values with what a search wants of them, for a `SchemaRunner`."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from kbroker.schemas.formats import parse
from kbroker.schemas.schema import InvalidRecordError, SchemaSource, SchemaType


class WantedJson(NamedTuple):
    part: bytes = b""  # In the value's bytes, or in its decoded JSON.
    fields: Sequence[tuple[str, str]] = ()  # A path, and the field's text or JSON.


def matching(
    source: SchemaSource | None, payloads: Sequence[bytes], wanted: WantedJson
) -> list[bool | InvalidRecordError]:
    """Without a schema, a payload is plain JSON, and one that is not has no fields."""
    schema = parse(source) if source else None
    fields = [(path, _readings(text)) for path, text in wanted.fields]

    def compare(payload: bytes) -> bool | InvalidRecordError:
        text = payload
        try:
            if source and schema:
                decoded = json.dumps(
                    schema.decode(payload), ensure_ascii=False, separators=(",", ":")
                ).encode(errors="replace")
                if wanted.part not in payload and wanted.part not in decoded:
                    return False
                if source.type is not SchemaType.JSON:  # There, the payload has the exact digits.
                    text = decoded
            document = _loads(text.decode()) if fields else None
            return all(_has_field(document, path, readings) for path, readings in fields)
        except ValueError as error:
            return InvalidRecordError(str(error)) if source else False
        except RecursionError:
            return InvalidRecordError("it is nested too deeply")

    return list(map(compare, payloads))


def _readings(text: str) -> list[Any]:
    try:
        return [text, _loads(text)]
    except (ValueError, RecursionError):
        return [text]


def _loads(text: str) -> Any:
    return json.loads(text, parse_int=_number, parse_float=_number, parse_constant=str)


def _number(text: str) -> tuple[Decimal | str]:
    """In a tuple, since Python holds 1 equal to true."""
    try:
        return (Decimal(text),)
    except ArithmeticError:
        return (text,)


def _has_field(value: Any, path: str | None, readings: list[Any]) -> bool:
    """`path` is None at its end. It looks into each item of an array, unless it has an index."""
    if path is None:
        return value in readings or (
            isinstance(value, list) and any(each in readings for each in value)
        )
    if isinstance(value, dict):  # A name may have a dot of its own.
        return any(
            _has_field(each, None if name == path else path[len(name) + 1 :], readings)
            for name, each in value.items()
            if name == path or path.startswith(f"{name}.")
        )
    if not isinstance(value, list):
        return False
    index, dot, rest = path.partition(".")
    if index.isascii() and index.isdigit():
        item = value[int(index) : int(index) + 1]
        return any(_has_field(each, rest if dot else None, readings) for each in item)
    return any(_has_field(each, path, readings) for each in value)

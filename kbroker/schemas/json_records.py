"""Payloads to JSON text and back, for a `SchemaRunner`. Only text leaves the worker, so its caller
never walks a value that is deep or large."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NoReturn

from kbroker.schemas.formats import parse
from kbroker.schemas.schema import InvalidRecordError, SchemaSource, SchemaType

MAX_DECODED_CHARS = 16 * 1024 * 1024


def to_json(
    source: SchemaSource, payloads: Sequence[bytes], is_ascii: bool
) -> list[str | InvalidRecordError]:
    """Raises `MemoryError` if several are too large together, so that they come one by one."""
    schema, chars = parse(source), 0
    texts: list[str | InvalidRecordError] = []
    for payload in payloads:
        try:
            text = json.dumps(schema.decode(payload), ensure_ascii=is_ascii, separators=(",", ":"))
        except ValueError as error:
            texts.append(InvalidRecordError(str(error)))
            continue
        chars += len(text)
        if chars > MAX_DECODED_CHARS:
            if len(payloads) > 1:
                raise MemoryError
            return [InvalidRecordError(f"its JSON is over {MAX_DECODED_CHARS >> 20} MiB")]
        texts.append(text)
    return texts


def from_json(
    source: SchemaSource, readings: Sequence[Sequence[str]], message_name: str | None
) -> list[bytes | InvalidRecordError]:
    """Each record has one or more readings as JSON text, and the first that fits is encoded."""
    schema = parse(source)

    def encode(texts: Sequence[str]) -> bytes | InvalidRecordError:
        errors = []
        for text in texts:
            try:
                return schema.encode(_loads(source, text), message_name)
            except ValueError as error:
                errors.append(InvalidRecordError(str(error)))
        return errors[0]

    return list(map(encode, readings))


def equal_to(
    source: SchemaSource, payloads: Sequence[bytes], readings: Sequence[str]
) -> list[bool]:
    """Which payloads hold one of these values, as given or as the schema would spell it."""
    schema = parse(source)
    wanted = {_comparable(json.loads(text)) for text in readings}
    for encoded in from_json(source, [[text] for text in readings], None):
        if isinstance(encoded, bytes):
            wanted.add(_comparable(schema.decode(encoded)))

    def is_wanted(payload: bytes) -> bool:
        try:
            return _comparable(schema.decode(payload)) in wanted
        except ValueError:
            return False

    return list(map(is_wanted, payloads))


def _comparable(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _loads(source: SchemaSource, text: str) -> Any:
    def refuse(name: str) -> NoReturn:
        raise ValueError(f"{name} is not JSON; write null or a string")

    # Only Protobuf has no decimals, whose digits a float would round.
    number = float if source.type is SchemaType.PROTOBUF else Decimal
    try:
        return json.loads(text, parse_float=number, parse_constant=refuse)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg.lower()} at column {error.colno})") from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None

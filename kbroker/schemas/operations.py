"""All work on schemas and their records, as functions that a child process can run.

Their arguments and results pickle. Each raises `InvalidSchemaError` if a schema does not parse.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from kbroker.schemas.compatibility import CompatibilityLevel
from kbroker.schemas.formats import bounded_depth, parse
from kbroker.schemas.schema import InvalidRecordError, SchemaSource

_MAX_QUOTED_CHARACTERS = 10 * 1024

_Result = TypeVar("_Result")


class StoredForms(NamedTuple):
    canonical: str
    normalized: str


def stored_forms(source: SchemaSource, is_new: bool) -> StoredForms:
    schema = parse(source, is_new=is_new)
    with bounded_depth():
        return StoredForms(schema.canonical(), schema.normalized())


def formatted(source: SchemaSource, format_name: str) -> str | None:
    with bounded_depth():
        return parse(source).formatted(format_name)


def without_custom_options(source: SchemaSource) -> str | None:
    """A Protobuf descriptor as Confluent's registry reads it, or None if it loses nothing."""
    from kbroker.schemas.protobuf.schema import ProtobufSchema

    schema = parse(source)
    with bounded_depth():
        return schema.without_custom_options() if isinstance(schema, ProtobufSchema) else None


def top_level_names(source: SchemaSource) -> set[str]:
    return parse(source).top_level_names()


def field_types(
    source: SchemaSource, names: Sequence[str], message_name: str | None
) -> dict[str, set[str]]:
    schema = parse(source)
    with bounded_depth():
        return schema.field_types(names, message_name)


def incompatibilities(
    level: CompatibilityLevel, new: SchemaSource, previous: Sequence[tuple[int, SchemaSource]]
) -> list[str]:
    """Confluent's `messages` about the latest version that conflicts with `new`, if there is one.

    `previous` holds each version with its schema, oldest first.
    """
    if level is CompatibilityLevel.NONE:
        return []
    for version, old in reversed(previous if level.is_transitive else previous[-1:]):
        with bounded_depth():
            messages = _compare(level, new, old, version)
        if messages:
            return messages
    return []


def first_invalid(source: SchemaSource, payloads: Iterable[bytes]) -> tuple[int, str] | None:
    """The index of the first payload that does not decode, and the cause."""
    validate = parse(source).validate
    for index, payload in enumerate(payloads):
        if error := _result_or_error(validate, payload):
            return index, str(error)
    return None


def all_invalid(source: SchemaSource, payloads: Iterable[bytes]) -> dict[int, str]:
    """The cause under the index of each payload that does not decode."""
    validate = parse(source).validate
    errors = (_result_or_error(validate, payload) for payload in payloads)
    return {index: str(error) for index, error in enumerate(errors) if error}


def decode_all(source: SchemaSource, payloads: Iterable[bytes]) -> list[Any | InvalidRecordError]:
    decode = parse(source).decode
    return [_result_or_error(decode, payload) for payload in payloads]


def encode_all(
    source: SchemaSource, values: Iterable[Any], message_name: str | None = None
) -> list[bytes | InvalidRecordError]:
    encode = parse(source).encode
    return [_result_or_error(encode, value, message_name) for value in values]


def _compare(
    level: CompatibilityLevel, new: SchemaSource, old: SchemaSource, old_version: int
) -> list[str]:
    if new.type != old.type:
        return ["Incompatible because of different schema type"]
    new_schema, old_schema = parse(new), parse(old)
    messages = []
    if level.is_forward:
        messages += old_schema.incompatibilities(new_schema, "old", "new")
    if level.is_backward:
        messages += new_schema.incompatibilities(old_schema, "new", "old")
    if not messages:
        return []
    text = old_schema.canonical()
    quoted = f"'{text}'"
    if len(text) > _MAX_QUOTED_CHARACTERS:
        quoted = f"<truncated> '{text[:_MAX_QUOTED_CHARACTERS]}...'"
    return [*messages, f"{{oldSchemaVersion: {old_version}}}", f"{{oldSchema: {quoted}}}"]


def _result_or_error(function: Callable[..., _Result], *args: Any) -> _Result | InvalidRecordError:
    try:
        return function(*args)
    except InvalidRecordError as error:
        return error
    except RecursionError:
        return InvalidRecordError("The record is nested too deeply")

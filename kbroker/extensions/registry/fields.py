"""Reads typed fields of a JSON object, from a request or from a record of `_schemas`."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from kbroker.extensions.registry.errors import RegistryError

T = TypeVar("T")
Json = dict[str, Any]

MAX_INT = 2**31 - 1
_KINDS = {str: "a string", int: "an integer", bool: "a boolean", list: "a list", dict: "an object"}


def checked(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise RegistryError(400, f"'{name}' must be {_KINDS[kind]}")
    return value


def optional(fields: Mapping[str, Any], name: str, kind: type[T]) -> T | None:
    value = fields.get(name)
    return None if value is None else checked(value, kind, name)


def integer(fields: Mapping[str, Any], name: str) -> int | None:
    """Confluent's registry also takes a number in quotes."""
    value = fields.get(name)
    if value is None:
        return None
    if isinstance(value, str) and (number := parsed_integer(value)) is not None:
        return number
    if abs(number := checked(value, int, name)) > MAX_INT:
        raise RegistryError(400, f"'{name}' must fit 32 bits")
    return number


def parsed_integer(text: str) -> int | None:
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdigit() and len(digits) <= 10 and int(digits) <= MAX_INT:
        return int(text)
    return None


def choice(fields: Mapping[str, Any], name: str, choices: Collection[str]) -> str | None:
    value = optional(fields, name, str)
    if value is not None and value not in choices:
        raise RegistryError(400, f"'{name}' must be one of {', '.join(choices)}")
    return value


def string_set(fields: Mapping[str, Any], name: str) -> list[str]:
    values = optional(fields, name, list) or ()
    return sorted({checked(value, str, f"{name}[]") for value in values})


def string_map(fields: Mapping[str, Any], name: str) -> dict[str, str]:
    entries = sorted((optional(fields, name, dict) or {}).items())
    return {key: _as_text(value, f"{name}.{key}") for key, value in entries}


def _as_text(value: object, name: str) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else checked(value, str, name)


def without_empty(fields: Json) -> Json:
    """Leaves out what Confluent leaves out. An empty object stays, since it is not null."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], ())}

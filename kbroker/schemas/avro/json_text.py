"""JSON as Avro's Java library reads and writes it, since clients compare schemas as strings."""

import json
import math
import re
from decimal import Decimal
from typing import Any, NoReturn

from kbroker.schemas.schema import InvalidSchemaError

_MAX_EXCERPT_CHARACTERS = 100
# An unclosed string or comment matches to the end of the text, which keeps the search linear.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_SHORT_ESCAPES = dict(zip('"\\\b\f\n\r\t', '"\\bfnrt', strict=True))


def load(text: str, *, refuse_duplicate_keys: bool) -> Any:
    if "//" in text or "/*" in text:
        text = _STRING_OR_COMMENT.sub(_blank_comment, text)
    try:
        return json.loads(
            text,
            object_pairs_hook=_without_duplicates if refuse_duplicate_keys else None,
            parse_constant=_refuse_constant,
        )
    except ValueError as error:
        raise InvalidSchemaError(f"The schema is not valid JSON: {error}") from None


def dump(value: Any) -> str:
    if isinstance(value, str):
        return f'"{_NEEDS_ESCAPE.sub(_escape, value)}"'
    if isinstance(value, dict):
        return "{" + ",".join([f"{dump(key)}:{dump(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join([dump(item) for item in value]) + "]"
    if isinstance(value, float):
        return _double(value)
    return json.dumps(value)


def excerpt(value: Any) -> str:
    """The start of a value, for an error message."""
    text = json.dumps(value, default=str)
    if len(text) > _MAX_EXCERPT_CHARACTERS:
        return text[:_MAX_EXCERPT_CHARACTERS] + "..."
    return text


def _double(value: float) -> str:
    if not math.isfinite(value):
        return f'"{json.dumps(value)}"'
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    mantissa, exponent = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


def _escape(match: re.Match[str]) -> str:
    return "\\" + _SHORT_ESCAPES.get(match[0], f"u{ord(match[0]):04X}")


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    is_comment = text.startswith("//") or (text.startswith("/*") and text.endswith("*/", 2))
    # Spaces keep the lines and columns that an error names.
    return re.sub(r"[^\n]", " ", text) if is_comment else text


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.get(key, value) != value:
            raise ValueError(f"the key {excerpt(key)} has two different values in one object")
        members[key] = value
    return members


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} must be in quotes")

"""Reads and writes JSON without rounding a number."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

# Exact arithmetic takes time in proportion to a number's digits and to its exponent.
MAX_NUMBER_LENGTH = 1000
MAX_EXPONENT = 9999

_ESCAPED = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(E[+-][0-9]{1,4})?")


class _Number(Decimal):
    def __repr__(self) -> str:
        """The validator's messages quote values by their `repr`."""
        return str(self)


def read_schema(text: str) -> Any:
    """Like Confluent, keeps the last of two equal keys, and turns NaN and Infinity into strings."""
    return json.loads(text, parse_float=_read_number, parse_constant=str)


def read_record(text: str) -> Any:
    return _RECORD_DECODER.decode(text)


def _read_number(text: str) -> Decimal:
    exponent = text.lower().partition("e")[2] or "0"
    if len(text) > MAX_NUMBER_LENGTH or abs(int(exponent)) > MAX_EXPONENT:
        raise ValueError(f"the number {text[:40]} has too many digits or too large an exponent")
    return _Number(text)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def _read_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {name[:100]!r} occurs twice in one object")
    return members


_RECORD_DECODER = json.JSONDecoder(
    parse_float=_read_number, parse_constant=_refuse, object_pairs_hook=_read_object
)


def write(value: Any, *, sort_keys: bool = False, path: str = "$") -> str:
    """Compact text as Jackson writes it, which sorts keys by their UTF-16 code units."""
    if isinstance(value, str):
        return '"' + _ESCAPED.sub(_escape, value) + '"'
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        names = sorted(value, key=_utf16) if sort_keys else value
        members = [
            write(name) + ":" + write(value[name], sort_keys=sort_keys, path=f"{path}.{name}")
            for name in names
        ]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list | tuple):
        items = [
            write(item, sort_keys=sort_keys, path=f"{path}[{index}]")
            for index, item in enumerate(value)
        ]
        return "[" + ",".join(items) + "]"
    if value is None or isinstance(value, int):
        return json.dumps(value)
    if isinstance(value, float | Decimal) and Decimal(value).is_finite():
        # Java's BigDecimal has no negative zero.
        return str(value.copy_abs() if isinstance(value, Decimal) and not value else value)
    raise ValueError(f"{path}: {value!r:.100} is not a JSON value")


def _escape(match: re.Match[str]) -> str:
    return "\\" + _SHORT_ESCAPES.get(match[0], f"u{ord(match[0]):04X}")


def _utf16(name: str) -> bytes:
    return name.encode("utf-16-be", "surrogatepass")


def without_decimals(value: Any) -> Any:
    """Makes each decimal a float, or a string if a float would print another number."""
    if isinstance(value, dict):
        return {name: without_decimals(member) for name, member in value.items()}
    if isinstance(value, list):
        return [without_decimals(item) for item in value]
    if isinstance(value, Decimal):
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value


def long_decimal(value: Any) -> Decimal | None:
    """The number that `without_decimals` writes as this string, if there is one."""
    if isinstance(value, str) and len(value) <= MAX_NUMBER_LENGTH and _NUMBER.fullmatch(value):
        number = _Number(value)
        if not value.lstrip("-").isdigit() and without_decimals(number) == value:
            return number
    return None


def is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def is_integer(value: Any) -> bool:
    return is_number(value) and value == int(value)


def equality_key(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((name, equality_key(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(equality_key(item) for item in value)
    return (bool, value) if isinstance(value, bool) else value

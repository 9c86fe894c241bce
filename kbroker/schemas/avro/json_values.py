"""The JSON form of values that JSON has no type for: bytes, decimals, times and odd floats.

`to_json` and `from_json` are inverses. The latter raises `ValueError` with the cause.
"""

import base64
import json
import math
import re
import struct
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from avro.schema import (
    FixedSchema,
    Schema,
)

from kbroker.schemas.avro.limits import MAX_DECIMAL_DIGITS
from kbroker.schemas.avro.model import (
    FRACTION_DIGITS,
    INTEGER_RANGES,
    logical_type,
    precision_and_scale,
)

_FLOAT = struct.Struct("<f")
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_SECONDS_PER_DAY = 86_400
_DAYS_PER_400_YEARS = 146_097
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_DATE = r"(\d{4}|[+-]\d{4,9})-(\d\d)-(\d\d)"
_TIME = r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d)(?:\.(\d{1,30}))?"
_ZONE = r"(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))"
_DECIMAL = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d{1,4})?", re.ASCII)
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def to_json(node: Schema, value: Any) -> Any:
    """The JSON form of a primitive or fixed value."""
    if isinstance(value, bytes):
        if _is_decimal(node):
            return _decimal_text(node, value)
        if logical_type(node) == "uuid":
            return str(UUID(bytes=value))
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        if not math.isfinite(value):
            return json.dumps(value)
        return nearest_float(value) if node.type == "float" else value
    if isinstance(value, int) and (logical := logical_type(node)):
        return _time_text(logical, value)
    return value


def from_json(node: Schema, value: Any) -> Any:
    """The primitive or fixed value that is written for a JSON value."""
    if node.type in INTEGER_RANGES:
        return _integer(node, value)
    if node.type in ("float", "double"):
        return _floating(node, value)
    if node.type in ("bytes", "fixed"):
        return _bytes(node, value)
    if node.type == "string":
        return checked_text(value, is_uuid=logical_type(node) == "uuid")
    if node.type == "null" and value is not None:
        raise ValueError("is not null")
    if node.type == "boolean" and not isinstance(value, bool):
        raise ValueError("is not true or false")
    return value


def checked_text(value: Any, *, is_uuid: bool = False) -> str:
    if not isinstance(value, str):
        raise ValueError("is not a string")
    if is_uuid and not _UUID.fullmatch(value):
        raise ValueError("is not a UUID")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError("has an unpaired surrogate, which UTF-8 cannot hold") from None
    return value


def nearest_float(value: float) -> float:
    """The shortest decimal that is stored as the same 32 bits. Raises `OverflowError`."""
    bits = _FLOAT.pack(float(value))
    exact: float = _FLOAT.unpack(bits)[0]
    for digits in range(6, 10):
        short = float(f"{exact:.{digits}g}")
        if abs(short) < 3.4028235677973366e38 and _FLOAT.pack(short) == bits:
            return short
    return exact


def _integer(node: Schema, value: Any) -> int:
    if isinstance(value, str) and (logical := logical_type(node)):
        value = _time_count(logical, value)
    if type(value) is not int:
        raise ValueError(f"is not a {logical_type(node) or 'whole number'}")
    if value not in INTEGER_RANGES[node.type]:
        raise ValueError(f"is out of range for the type {logical_type(node) or node.type}")
    return value


def _floating(node: Schema, value: Any) -> float:
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    if type(value) not in (int, float, Decimal):
        raise ValueError("is not a number")
    try:
        stored = float(value)
        if node.type == "float":
            stored = _FLOAT.unpack(_FLOAT.pack(stored))[0]
    except OverflowError:
        stored = math.inf
    # A JSON parser reads 1e999 as infinity, so only the strings stand for what is not finite.
    if not math.isfinite(stored) or (value and not stored):
        raise ValueError(f"is out of range for the type {node.type}")
    if isinstance(value, int) and stored != value:
        raise ValueError(f"would be rounded as a {node.type}")
    return stored


def _bytes(node: Schema, value: Any) -> bytes:
    if _is_decimal(node):
        return _decimal_bytes(node, value)
    if logical_type(node) == "uuid":
        return UUID(checked_text(value, is_uuid=True)).bytes
    try:
        data = base64.b64decode(checked_text(value), validate=True)
    except ValueError:
        raise ValueError("is not base64") from None
    if isinstance(node, FixedSchema) and len(data) != node.size:
        raise ValueError(f"has {len(data)} bytes, and {node.fullname} has {node.size}")
    return data


def _is_decimal(node: Schema) -> bool:
    return logical_type(node) == "decimal" and precision_and_scale(node)[0] <= MAX_DECIMAL_DIGITS


def _decimal_text(node: Schema, data: bytes) -> str:
    unscaled = int.from_bytes(data, signed=True)
    if unscaled.bit_length() > 4 * MAX_DECIMAL_DIGITS:
        raise ValueError(f"the decimal has more than {MAX_DECIMAL_DIGITS} digits")
    return f"{Decimal(f'{unscaled}E-{precision_and_scale(node)[1]}'):f}"


def _decimal_bytes(node: Schema, value: Any) -> bytes:
    text = str(value) if type(value) in (str, int, float, Decimal) else ""
    if len(text) > 2 * MAX_DECIMAL_DIGITS or not _DECIMAL.fullmatch(text):
        raise ValueError("is not a decimal number")
    if isinstance(value, float) and float(f"{value:.15g}") != value:
        raise ValueError("may have been rounded as a JSON number: write it as a string")
    precision, scale = precision_and_scale(node)
    numerator, denominator = Decimal(text).as_integer_ratio()
    factor: int = 10**scale
    unscaled, remainder = divmod(numerator * factor, denominator)
    if remainder:
        raise ValueError(f"has more than {scale} digits after the point")
    if abs(unscaled) >= 10**precision:
        raise ValueError(f"has more than {precision - scale} digits before the point")
    shortest = max(unscaled, ~unscaled).bit_length() // 8 + 1
    return unscaled.to_bytes(node.size if isinstance(node, FixedSchema) else shortest, signed=True)


def _time_text(logical: str, count: int) -> str | int:
    if logical == "date":
        return _date_text(count)
    digits = FRACTION_DIGITS[logical]
    seconds, fraction = divmod(count, 10**digits)
    days, seconds = divmod(seconds, _SECONDS_PER_DAY)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}"
    if logical.startswith("time-"):
        return count if days else clock
    return f"{_date_text(days)}T{clock}{'' if logical.startswith('local-') else 'Z'}"


def _date_text(days: int) -> str:
    # The calendar repeats every 400 years, which reaches the years that `date` does not.
    cycles, day_in_cycle = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_PER_400_YEARS)
    day = date.fromordinal(day_in_cycle + 1)
    year = day.year + 400 * cycles
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{day.month:02}-{day.day:02}"


def _time_count(logical: str, text: str) -> int:
    has_zone = logical.startswith("timestamp-")
    if logical == "date":
        pattern = _DATE
    elif logical.startswith("time-"):
        pattern = _TIME
    else:
        pattern = f"{_DATE}[T ]{_TIME}{_ZONE if has_zone else ''}"
    match = re.fullmatch(pattern, text, re.ASCII)
    if not match:
        raise ValueError(f'is not a {logical} such as "{_time_text(logical, 0)}"')
    parts = list(match.groups(""))
    days = 0 if pattern == _TIME else _days(*(int(parts.pop(0)) for _ in range(3)))
    if logical == "date":
        return days
    hour, minute, second, fraction, *zone = parts
    seconds = days * _SECONDS_PER_DAY + int(hour) * 3600 + int(minute) * 60 + int(second)
    if has_zone and zone[0]:
        seconds -= int(f"{zone[0]}1") * (int(zone[1]) * 3600 + int(zone[2]) * 60)
    digits = FRACTION_DIGITS[logical]
    if fraction[digits:].strip("0"):
        raise ValueError(f"is more precise than a {logical}")
    return int(seconds * 10**digits + int(fraction[:digits].ljust(digits, "0")))


def _days(year: int, month: int, day: int) -> int:
    cycles, year_in_cycle = divmod(year - 1, 400)
    try:
        ordinal = date(year_in_cycle + 1, month, day).toordinal()
    except ValueError:
        raise ValueError("is not a day of the calendar") from None
    return ordinal + cycles * _DAYS_PER_400_YEARS - _EPOCH_ORDINAL

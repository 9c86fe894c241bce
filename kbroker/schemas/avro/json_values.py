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

from kbroker.schemas.avro.model import FRACTION_DIGITS, INTEGER_RANGES, AvroType, Fixed

# Converting a number to text takes quadratic time.
MAX_DECIMAL_DIGITS = 2000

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


def to_json(node: AvroType, value: Any) -> Any:
    """The JSON form of a primitive or fixed value."""
    if isinstance(value, bytes):
        if _is_decimal(node):
            return _decimal_text(node, value)
        if node.logical_type == "uuid":
            return str(UUID(bytes=value))
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        if not math.isfinite(value):
            return json.dumps(value)
        return nearest_float(value) if node.kind == "float" else value
    if node.logical_type and isinstance(value, int):
        return _time_text(node.logical_type, value)
    return value


def from_json(node: AvroType, value: Any) -> Any:
    """The primitive or fixed value that is written for a JSON value."""
    if node.kind in INTEGER_RANGES:
        return _integer(node, value)
    if node.kind in ("float", "double"):
        return _floating(node, value)
    if node.kind in ("bytes", "fixed"):
        return _bytes(node, value)
    if node.kind == "string":
        return checked_text(value, is_uuid=node.logical_type == "uuid")
    if node.kind == "null" and value is not None:
        raise ValueError("is not null")
    if node.kind == "boolean" and not isinstance(value, bool):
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


def _integer(node: AvroType, value: Any) -> int:
    if node.logical_type and isinstance(value, str):
        value = _time_count(node.logical_type, value)
    if type(value) is not int:
        raise ValueError(f"is not a {node.logical_type or 'whole number'}")
    if value not in INTEGER_RANGES[node.kind]:
        raise ValueError(f"is out of range for the type {node.logical_type or node.kind}")
    return value


def _floating(node: AvroType, value: Any) -> float:
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    if type(value) not in (int, float, Decimal):
        raise ValueError("is not a number")
    try:
        stored = float(value)
        if node.kind == "float":
            stored = _FLOAT.unpack(_FLOAT.pack(stored))[0]
    except OverflowError:
        stored = math.inf
    # A JSON parser reads 1e999 as infinity, so only the strings stand for what is not finite.
    if not math.isfinite(stored) or (value and not stored):
        raise ValueError(f"is out of range for the type {node.kind}")
    if isinstance(value, int) and stored != value:
        raise ValueError(f"would be rounded as a {node.kind}")
    return stored


def _bytes(node: AvroType, value: Any) -> bytes:
    if _is_decimal(node):
        return _decimal_bytes(node, value)
    if node.logical_type == "uuid":
        return UUID(checked_text(value, is_uuid=True)).bytes
    try:
        data = base64.b64decode(checked_text(value), validate=True)
    except ValueError:
        raise ValueError("is not base64") from None
    if isinstance(node, Fixed) and len(data) != node.size:
        raise ValueError(f"has {len(data)} bytes, and {node.name} has {node.size}")
    return data


def _is_decimal(node: AvroType) -> bool:
    return node.logical_type == "decimal" and node.precision_and_scale[0] <= MAX_DECIMAL_DIGITS


def _decimal_text(node: AvroType, data: bytes) -> str:
    unscaled = int.from_bytes(data, signed=True)
    if unscaled.bit_length() > 4 * MAX_DECIMAL_DIGITS:
        raise ValueError(f"the decimal has more than {MAX_DECIMAL_DIGITS} digits")
    return f"{Decimal(f'{unscaled}E-{node.precision_and_scale[1]}'):f}"


def _decimal_bytes(node: AvroType, value: Any) -> bytes:
    text = str(value) if type(value) in (str, int, float, Decimal) else ""
    if len(text) > 2 * MAX_DECIMAL_DIGITS or not _DECIMAL.fullmatch(text):
        raise ValueError("is not a decimal number")
    if isinstance(value, float) and float(f"{value:.15g}") != value:
        raise ValueError("may have been rounded as a JSON number: write it as a string")
    precision, scale = node.precision_and_scale
    numerator, denominator = Decimal(text).as_integer_ratio()
    factor: int = 10**scale
    unscaled, remainder = divmod(numerator * factor, denominator)
    if remainder:
        raise ValueError(f"has more than {scale} digits after the point")
    if abs(unscaled) >= 10**precision:
        raise ValueError(f"has more than {precision - scale} digits before the point")
    shortest = max(unscaled, ~unscaled).bit_length() // 8 + 1
    return unscaled.to_bytes(node.size if isinstance(node, Fixed) else shortest, signed=True)


def _time_text(logical_type: str, count: int) -> str | int:
    if logical_type == "date":
        return _date_text(count)
    digits = FRACTION_DIGITS[logical_type]
    seconds, fraction = divmod(count, 10**digits)
    days, seconds = divmod(seconds, _SECONDS_PER_DAY)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}"
    if logical_type.startswith("time-"):
        return count if days else clock
    return f"{_date_text(days)}T{clock}{'' if logical_type.startswith('local-') else 'Z'}"


def _date_text(days: int) -> str:
    # The calendar repeats every 400 years, which reaches the years that `date` does not.
    cycles, day_in_cycle = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_PER_400_YEARS)
    day = date.fromordinal(day_in_cycle + 1)
    year = day.year + 400 * cycles
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}-{day.month:02}-{day.day:02}"


def _time_count(logical_type: str, text: str) -> int:
    has_zone = logical_type.startswith("timestamp-")
    if logical_type == "date":
        pattern = _DATE
    elif logical_type.startswith("time-"):
        pattern = _TIME
    else:
        pattern = f"{_DATE}[T ]{_TIME}{_ZONE if has_zone else ''}"
    match = re.fullmatch(pattern, text, re.ASCII)
    if not match:
        raise ValueError(f'is not a {logical_type} such as "{_time_text(logical_type, 0)}"')
    parts = list(match.groups(""))
    days = 0 if pattern == _TIME else _days(*(int(parts.pop(0)) for _ in range(3)))
    if logical_type == "date":
        return days
    hour, minute, second, fraction, *zone = parts
    seconds = days * _SECONDS_PER_DAY + int(hour) * 3600 + int(minute) * 60 + int(second)
    if has_zone and zone[0]:
        seconds -= int(f"{zone[0]}1") * (int(zone[1]) * 3600 + int(zone[2]) * 60)
    digits = FRACTION_DIGITS[logical_type]
    if fraction[digits:].strip("0"):
        raise ValueError(f"is more precise than a {logical_type}")
    return int(seconds * 10**digits + int(fraction[:digits].ljust(digits, "0")))


def _days(year: int, month: int, day: int) -> int:
    cycles, year_in_cycle = divmod(year - 1, 400)
    try:
        ordinal = date(year_in_cycle + 1, month, day).toordinal()
    except ValueError:
        raise ValueError("is not a day of the calendar") from None
    return ordinal + cycles * _DAYS_PER_400_YEARS - _EPOCH_ORDINAL

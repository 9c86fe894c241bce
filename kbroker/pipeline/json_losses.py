"""Finds what Spark's JSON parser would drop, round or coerce without a sign.

Spark ships this module's code to its executors, so it imports only the standard library.
"""

import json
import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

NOT_JSON = "the value is not JSON"
_MAX_NAME_CHARS = 200
_LAST_SECOND = 253_402_300_799  # Of the year 9999.
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)
_DAY = r"\d{4}-\d\d?-\d\d?"
_TIMES = {
    "date": re.compile(rf"{_DAY}([T ][0:.]+Z?)?"),
    "timestamp": re.compile(rf"{_DAY}([T ][\d:]+(\.\d{{1,6}}0*)?(?![\d.:]).*|Z)?"),
    "timestamp_ntz": re.compile(rf"{_DAY}([T ][\d:]+(\.\d{{1,6}}0*)?)?"),
}

# It raises `_LossError`, and adds the names of fields that the schema lacks to the list.
_Check = Callable[[Any, list[str]], None]


class _LossError(Exception):
    field = ""


def loss_finder(schema: str) -> Callable[[bytes | None], tuple[str | None, str | None]]:
    """For a struct in Spark's JSON form. The function returns why a value cannot be decoded
    faithfully, or else a field of it that the schema lacks. What Spark refuses is not looked at."""
    check = _struct(json.loads(schema))

    def find(payload: bytes | None) -> tuple[str | None, str | None]:
        if payload is None:
            return None, None
        others: list[str] = []
        try:
            # An object becomes a tuple of pairs, which keeps a repeated key.
            check(
                json.loads(payload.decode(), parse_float=Decimal, object_pairs_hook=tuple), others
            )
        except _LossError as loss:
            return f"the field {loss.field[:_MAX_NAME_CHARS]!a} {loss}", None
        except (ValueError, ArithmeticError, RecursionError):
            return NOT_JSON, None
        return None, ascii(others[0][:_MAX_NAME_CHARS]) if others else None

    return find


def _check_of(kind: Any) -> _Check | None:
    """None for a type that Spark either reads exactly or refuses."""
    if isinstance(kind, dict):
        if kind["type"] == "struct":
            return _struct(kind)
        if kind["type"] == "map":
            return _object(None, _check_of(kind["valueType"]))
        return _array(_check_of(kind["elementType"])) if kind["type"] == "array" else None
    if kind.startswith("decimal("):
        return _decimal(int(kind.rstrip(")").rpartition(",")[2]))
    if kind in _TIMES:
        return _time(kind)
    if kind.startswith(("string", "char", "varchar")):
        return _string
    return {"double": _double, "float": _float, "byte": _byte}.get(kind)


def _struct(kind: dict[str, Any]) -> _Check:
    return _object({each["name"]: _check_of(each["type"]) for each in kind["fields"]})


def _object(fields: dict[str, _Check | None] | None, of_map: _Check | None = None) -> _Check:
    def check(value: Any, others: list[str]) -> None:
        if type(value) is not tuple:
            return
        seen = set()
        for name, item in value:
            if fields is not None and name not in fields:
                if item is not None:
                    others.append(name)
                continue
            try:
                if name in seen:
                    raise _LossError("occurs twice")
                seen.add(name)
                if fields is None:
                    _string(name, others)
                if item is not None and (inner := of_map if fields is None else fields[name]):
                    inner(item, others)
            except _LossError as loss:
                loss.field = f"{name}.{loss.field}" if loss.field else name
                raise

    return check


def _array(inner: _Check | None) -> _Check | None:
    if inner is None:
        return None

    def check(value: Any, others: list[str]) -> None:
        for item in value if type(value) is list else ():
            if item is not None:
                inner(item, others)

    return check


def _string(value: Any, others: list[str]) -> None:
    if type(value) is str:
        if not value.isascii() and _SURROGATE.search(value):
            raise _LossError("is not valid Unicode")
    elif type(value) in (tuple, list):
        _as_json_text(value, others)
    else:
        raise _LossError("is not a string")


def _as_json_text(value: Any, others: list[str]) -> None:
    """Spark keeps an object or array as JSON text, with its fractions passed through a double."""
    if type(value) in (tuple, list):
        for item in value:
            _as_json_text(item, others)
    elif type(value) is Decimal:
        _double(value, others)
    elif type(value) is str:
        _string(value, others)


def _double(value: Any, _: list[str]) -> None:
    if type(value) in (int, Decimal):
        _check_rounding(Decimal(value), float(Decimal(value)), "DOUBLE")


def _float(value: Any, _: list[str]) -> None:
    if type(value) in (int, Decimal):
        try:
            (nearest,) = struct.unpack("<f", struct.pack("<f", float(value)))
        except OverflowError:
            nearest = math.inf
        _check_rounding(Decimal(value), nearest, "FLOAT")


def _check_rounding(number: Decimal, nearest: float, kind: str) -> None:
    """A number is kept if its binary form prints as the same number, at the length that it has."""
    if kind == "DOUBLE" and Decimal(repr(nearest)) == number:
        return
    digits = len(bytes(number.as_tuple().digits).rstrip(b"\0")) or 1
    if Decimal(f"{nearest:.{digits - 1}e}") != number:
        raise _LossError(f"would be rounded as a {kind}")


def _byte(value: Any, _: list[str]) -> None:
    if type(value) is int and value > 127:  # The parser takes up to 255, as negative numbers.
        raise _LossError("is too large for a TINYINT")


def _decimal(scale: int) -> _Check:
    def check(value: Any, _: list[str]) -> None:
        if type(value) is str:
            if not _PLAIN_NUMBER.fullmatch(value):  # Spark would read "1,5" as 15.
                raise _LossError("is not a plain number")
            value = Decimal(value)
        if type(value) is Decimal:
            _sign, digits, exponent = value.as_tuple()
            if (excess := -int(exponent) - scale) > 0 and any(digits[-excess:]):
                raise _LossError(f"would be rounded to {scale} decimal places")

    return check


def _time(kind: str) -> _Check:
    pattern = _TIMES[kind]

    def check(value: Any, _: list[str]) -> None:
        if type(value) is str and not pattern.fullmatch(value):
            raise _LossError(f"is not exactly a {kind.upper()}")
        if type(value) is int and abs(value) > _LAST_SECOND:
            raise _LossError("is not a time in seconds")

    return check

"""How values are written in CSV and JSON Lines, where those have no type of their own for them."""

import json
import math
from base64 import b64encode
from typing import Any

import pyarrow as pa

_BASE64 = "base64:"


def bytes_text(data: bytes) -> str:
    """The text that the bytes spell in UTF-8 if it is printable, and otherwise marked base64."""
    text = data.decode(errors="surrogateescape")
    if text.isprintable() and not text.startswith(_BASE64):
        return text
    return _BASE64 + b64encode(data).decode()


_to_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=bytes_text
).encode


def json_texts(array: pa.Array) -> list[str | None]:
    """Each value as JSON, or None for a null."""
    values = array.cast(_with_text(array.type)).to_pylist(maps_as_pydicts="strict")
    return [None if each is None else _json_text(each) for each in values]


def _json_text(value: object) -> str:
    try:
        return _to_json(value)
    except ValueError:
        return _to_json(_with_finite_numbers(value))


def _with_finite_numbers(value: Any) -> Any:
    """JSON lacks NaN and the infinities, so they become strings."""
    if isinstance(value, dict):
        return {name: _with_finite_numbers(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_finite_numbers(each) for each in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _with_text(kind: pa.DataType) -> pa.DataType:
    """Arrow spells times and decimals, so that they read the same in both formats."""
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_with_text(each.type)) for each in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _with_text(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_with_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) else kind

"""The logical types of Kafka Connect and Debezium, which a Connect schema gives by its name.

    convert = connect_conversion("io.debezium.time.Date", {}, pa.int64())
    convert(pa.array([19782, None])).values  # 2024-02-29 and null

The column's type is that of the result for an empty array.
"""

from base64 import b64decode
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from kbroker.columns import logical_types as logical
from kbroker.columns.column_values import Column, converted
from kbroker.columns.logical_types import MICROS, MILLIS, NANOS

Conversion = Callable[[pa.Array], Column]

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

# Debezium sends a database's timestamp without a time zone as if it were in UTC.
_local_timestamps = partial(logical.timestamps, is_local=True)
_FROM_INTEGERS: dict[str, Conversion] = {
    "org.apache.kafka.connect.data.Date": logical.dates,
    "org.apache.kafka.connect.data.Time": partial(logical.times, digits=MILLIS),
    "org.apache.kafka.connect.data.Timestamp": partial(logical.timestamps, digits=MILLIS),
    "io.debezium.time.Date": logical.dates,
    "io.debezium.time.Time": partial(logical.times, digits=MILLIS),
    "io.debezium.time.MicroTime": partial(logical.times, digits=MICROS),
    "io.debezium.time.NanoTime": partial(logical.times, digits=NANOS),
    "io.debezium.time.Timestamp": partial(_local_timestamps, digits=MILLIS),
    "io.debezium.time.MicroTimestamp": partial(_local_timestamps, digits=MICROS),
    "io.debezium.time.NanoTimestamp": partial(_local_timestamps, digits=NANOS),
}


def connect_conversion(name: object, parameters: object, stored: pa.DataType) -> Conversion | None:
    """None if the values stay as they are stored, as they do if that does not suit the name.

    Integers are stored as int64. Bytes are binary, or a string if they are still in base64.
    """
    if not isinstance(name, str):
        return None
    if stored == pa.int64():
        return _FROM_INTEGERS.get(name)
    if name == "io.debezium.time.ZonedTimestamp" and stored == pa.string():
        return logical.zoned_timestamps
    if name == DECIMAL and _is_bytes(stored) and isinstance(parameters, Mapping):
        try:
            precision = int(parameters.get("connect.decimal.precision", logical.PRECISION))
            return partial(_decimals, precision=precision, scale=int(parameters["scale"]))
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
    if name == VARIABLE_SCALE_DECIMAL and pa.types.is_struct(stored):
        types = {field.name: field.type for field in stored}
        if len(types) == 2 and types.get("scale") == pa.int64() and _is_bytes(types.get("value")):
            return _variable_scale_decimals
    return None


def _is_bytes(stored: pa.DataType) -> bool:
    return stored in (pa.binary(), pa.string())


def _decimals(values: pa.Array, precision: int, scale: int) -> Column:
    data = Column(values)
    if values.type == pa.string():
        data = converted(values.to_pylist(), from_base64, pa.binary())
    column = logical.decimals(logical.unscaled_numbers(data.values), precision, scale)
    return Column(column.values, {**column.misfits, **data.misfits})


def _variable_scale_decimals(structs: pa.Array) -> Column:
    """As text, since each value has a scale of its own."""

    def text(struct: dict[str, Any]) -> str:
        if {name for name, member in struct.items() if member is not None} != {"scale", "value"}:
            raise ValueError("the decimal does not have just a scale and a value")
        unscaled = int.from_bytes(from_base64(struct["value"]), signed=True)
        return logical.decimal_text(unscaled, struct["scale"])

    return converted(structs.to_pylist(), text, pa.string())


def from_base64(value: bytes | str) -> bytes:
    try:
        return value if isinstance(value, bytes) else b64decode(value, validate=True)
    except ValueError:
        raise ValueError("the bytes are not in base64") from None

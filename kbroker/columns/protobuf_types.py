"""The Protobuf messages that stand for one value, such as a timestamp or a decimal."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from kbroker.columns import logical_types as logical
from kbroker.columns.column_values import Column, converted, within
from kbroker.schemas.protobuf.builtin_files import builtin_symbols

Extract = Callable[[list[Any]], Column]

_NANOS_PER_SECOND = 10**logical.NANOS
_DECIMAL = "confluent.type.Decimal"
_JSON_TYPES = {
    f"google.protobuf.{name}" for name in ("Any", "FieldMask", "ListValue", "Struct", "Value")
}


def is_json(message: Descriptor) -> bool:
    return message.full_name in _JSON_TYPES


def is_wrapper(message: Descriptor) -> bool:
    return _is_builtin(message) and message.file.name == "google/protobuf/wrappers.proto"


def single_value(message: Descriptor, field: FieldDescriptor | None) -> Extract | None:
    """`field` has this type, and may give a decimal its scale."""
    if not _is_builtin(message):
        return None
    if message.full_name == _DECIMAL:
        return _decimals(_parameters(field, message.file.pool) if field else {})
    extracts: dict[str, Extract] = {
        "google.protobuf.Timestamp": _timestamps,
        "google.protobuf.Duration": _durations,
        "google.type.Date": partial(converted, convert=_date, to=pa.date32()),
        "google.type.TimeOfDay": partial(converted, convert=_time_text, to=pa.string()),
    }
    return extracts.get(message.full_name)


def _is_builtin(message: Descriptor) -> bool:
    """A schema may define a message of the same name with other fields."""
    return builtin_symbols().get(message.full_name) == message.file.name


def _timestamps(messages: list[Any]) -> Column:
    seconds = within(
        pa.array([each.seconds for each in messages], pa.int64()),
        logical.FIRST_SECOND,
        logical.LAST_SECOND,
        f"as a timestamp {logical.OUTSIDE_YEARS}",
    )
    fractions = pa.array([each.nanos for each in messages], pa.int64())
    nanos = within(fractions, 0, _NANOS_PER_SECOND - 1, "nanoseconds are not a part of a second")
    fraction = logical.timestamps(nanos.values, logical.NANOS)
    micros = pc.add(pc.multiply(seconds.values, 10**6), fraction.values.view(pa.int64()))
    return Column(
        micros.view(fraction.values.type), {**nanos.misfits, **seconds.misfits}, fraction.nanos
    )


def _durations(messages: list[Any]) -> Column:
    """In seconds."""
    nanos = [each.seconds * _NANOS_PER_SECOND + each.nanos for each in messages]
    return logical.decimals(nanos, logical.PRECISION, logical.NANOS)


def _date(message: Any) -> date:
    try:
        return date(message.year, message.month, message.day)
    except ValueError:
        raise ValueError(
            f"{message.year}-{message.month}-{message.day} is not a day of the years 1 to 9999"
        ) from None


def _time_text(message: Any) -> str:
    clock = message.hours, message.minutes, message.seconds, message.nanos
    highest = 24, 59, 60, _NANOS_PER_SECOND - 1  # The type allows a closing time and a leap second.
    text = "{:02}:{:02}:{:02}.{:09}".format(*clock)
    if not all(0 <= part <= limit for part, limit in zip(clock, highest, strict=True)):
        raise ValueError(f"{text} is not a time of day")
    return text


def _parameters(field: FieldDescriptor, pool: Any) -> dict[str, str]:
    """Those of the option `confluent.field_meta`, which only the schema's own pool knows."""
    try:
        option = pool.FindExtensionByName("confluent.field_meta")
    except KeyError:
        return {}
    options: Any = GetMessageClass(option.containing_type)()
    options.ParseFromString(field.GetOptions().SerializeToString())
    return dict(options.Extensions[option].params) if _is_builtin(option.message_type) else {}


def _decimals(parameters: dict[str, str]) -> Extract:
    """As text if the field declares no scale, since each value then has one of its own."""
    try:
        precision = int(parameters.get("precision", logical.PRECISION))
        scale = int(parameters["scale"])
    except (KeyError, ValueError):
        precision, scale = 0, -1
    if not logical.fits_decimal(precision, scale):
        return partial(converted, convert=_decimal_text, to=pa.string())

    def extract(messages: list[Any]) -> Column:
        whole = pa.decimal128(logical.PRECISION, 0)
        column = converted(messages, partial(_unscaled, scale), whole)
        return column._replace(values=column.values.view(pa.decimal128(logical.PRECISION, scale)))

    return extract


def _decimal_text(message: Any) -> str:
    return logical.decimal_text(int.from_bytes(message.value, signed=True), message.scale)


def _unscaled(scale: int, message: Any) -> int:
    unscaled, shift = int.from_bytes(message.value, signed=True), scale - message.scale
    if shift:
        _decimal_text(message)  # It bounds the digits and the scale.
        unscaled, rest = divmod(unscaled * 10 ** max(shift, 0), 10 ** max(-shift, 0))
        if rest:
            raise ValueError(f"the decimal has more than {scale} digits after the point")
    return logical.short_enough(unscaled)

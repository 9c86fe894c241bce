"""Dates, times and decimals, from the numbers and bytes that a format stores for them.

Each function keeps nulls, and rounds nothing.
"""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.column_values import Column, converted, within
from kbroker.schemas.avro.limits import MAX_DECIMAL_DIGITS

# Every decimal column has all of Delta's digits, so that a schema's precision may grow.
PRECISION = 38
MILLIS, MICROS, NANOS = 3, 6, 9  # The digits of a second.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_DAY = (date.min - _EPOCH.date()).days
_LAST_DAY = (date.max - _EPOCH.date()).days
FIRST_SECOND, LAST_SECOND = _FIRST_DAY * 86_400, (_LAST_DAY + 1) * 86_400 - 1
OUTSIDE_YEARS = "is outside the years 1 to 9999"
_ISO_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d(?::\d\d)?)", re.ASCII
)


def dates(days: pa.Array) -> Column:
    column = within(days, _FIRST_DAY, _LAST_DAY, f"as a day {OUTSIDE_YEARS}")
    return column._replace(values=column.values.cast(pa.int32()).view(pa.date32()))


def timestamps(counts: pa.Array, digits: int, *, is_local: bool = False) -> Column:
    """`counts` are since 1970, in units that have so many digits of a second."""
    to = pa.timestamp("us", None if is_local else "UTC")
    if digits == NANOS:
        micros = pc.divide(counts, 1000)
        # The division went towards zero, which is too late before 1970.
        is_late = pc.greater(pc.multiply(micros, 1000), counts)
        micros = pc.subtract(micros, is_late.cast(pa.int64()))
        nanos = pc.subtract(counts, pc.multiply(micros, 1000))
        return Column(micros.view(to), nanos=nonzero(nanos))
    first, last = FIRST_SECOND * 10**digits, (LAST_SECOND + 1) * 10**digits - 1
    column = within(counts, first, last, f"as a timestamp {OUTSIDE_YEARS}")
    return column._replace(values=pc.multiply(column.values, 10 ** (MICROS - digits)).view(to))


def nonzero(nanos: pa.Array) -> pa.Array | None:
    """`Column.nanos`. A zero is null, as it is in a batch that needs no such column."""
    is_set = pc.not_equal(nanos, 0)
    return pc.if_else(is_set, nanos, None) if is_set.true_count else None


def zoned_timestamps(texts: pa.Array) -> Column:
    """From ISO 8601 with an offset."""
    pairs = converted(texts.to_pylist(), _micros_and_nanos, pa.list_(pa.int64()))
    column = timestamps(pc.list_element(pairs.values, 0), MICROS)
    nanos = nonzero(pc.list_element(pairs.values, 1))
    return Column(column.values, {**column.misfits, **pairs.misfits}, nanos)


def _micros_and_nanos(text: str) -> tuple[int, int]:
    if not (match := _ISO_TIMESTAMP.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a timestamp of the years 1 to 9999 with an offset")
    since = datetime.fromisoformat(match[1] + match[3]) - _EPOCH
    micros, nanos = divmod(int((match[2] or "").ljust(NANOS, "0")), 1000)
    return since // timedelta(microseconds=1) + micros, nanos


def times(counts: pa.Array, digits: int) -> Column:
    """As text, since Delta has no time of day."""
    return converted(counts.to_pylist(), lambda count: time_text(count, digits), pa.string())


def time_text(count: int, digits: int) -> str:
    """PostgreSQL has 24:00:00, and MySQL has negative times and hundreds of hours."""
    seconds, fraction = divmod(abs(count), 10**digits)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}"
    return f"-{clock}" if count < 0 else clock


def unscaled_numbers(values: pa.Array) -> list[int | None]:
    """From two's complement, with the most significant byte first."""
    read = int.from_bytes
    return [None if data is None else read(data, signed=True) for data in values.to_pylist()]


def decimals(unscaled: Sequence[int | None], precision: int, scale: int) -> Column:
    """As text if no decimal column can have this precision and scale."""
    if not fits_decimal(precision, scale):
        return converted(unscaled, lambda number: decimal_text(number, scale), pa.string())
    whole = pa.decimal128(PRECISION, 0)
    try:
        column = Column(pa.array(unscaled, pa.int64()).cast(whole))
    except OverflowError:
        column = converted(unscaled, short_enough, whole)
    return column._replace(values=column.values.view(pa.decimal128(PRECISION, scale)))


def fits_decimal(precision: int, scale: int) -> bool:
    return precision <= PRECISION and 0 <= scale <= PRECISION


def short_enough(unscaled: int) -> int:
    if abs(unscaled) >= 10**PRECISION:
        raise ValueError(f"the decimal has more than {PRECISION} digits")
    return unscaled


def decimal_text(unscaled: int, scale: int) -> str:
    if unscaled.bit_length() > 4 * MAX_DECIMAL_DIGITS or abs(scale) > MAX_DECIMAL_DIGITS:
        raise ValueError(f"the decimal has more than {MAX_DECIMAL_DIGITS} digits")
    return f"{Decimal(f'{unscaled}E{-scale}'):f}"

"""One column's values, with the reason for each value that it could not hold."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.schemas.avro.record_errors import FieldError


class Column(NamedTuple):
    values: pa.Array
    # By position. Whatever `values` has there is not to be used.
    misfits: Mapping[int, FieldError] = {}
    # What timestamps have beyond their microseconds, in the shape of `values`, if any has that.
    nanos: pa.Array | None = None


def converted(values: Iterable[Any], convert: Callable[[Any], Any], to: pa.DataType) -> Column:
    """Nulls stay null. `convert` raises `ValueError` with the cause of a misfit."""
    results: list[Any] = []
    misfits = {}
    for value in values:
        try:
            results.append(None if value is None else convert(value))
        except ValueError as error:
            misfits[len(results)] = FieldError(str(error))
            results.append(None)
    return Column(pa.array(results, to), misfits)


def within(numbers: pa.Array, lowest: int, highest: int, cause: str) -> Column:
    """Makes a null and a misfit of each other number. `cause` follows the number."""
    is_outside = pc.or_(pc.less(numbers, lowest), pc.greater(numbers, highest))
    if not is_outside.true_count:
        return Column(numbers)
    positions = pc.indices_nonzero(is_outside).to_pylist()
    misfits = {at: FieldError(f"{numbers[at]} {cause}") for at in positions}
    return Column(pc.if_else(is_outside, None, numbers), misfits)

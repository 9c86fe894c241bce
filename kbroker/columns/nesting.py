"""Puts the columns of a schema's parts together as structs, lists, maps and tables.

A misfit of a part becomes one of the whole, and learns its path on the way.
"""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.column_values import Column
from kbroker.schemas.avro.record_errors import FieldError

# Delta has no struct without fields, and a record without any still says that it is there.
EMPTY_MARKER = "_empty"
# No field of Avro or Protobuf has a space, which the column's name has as an underscore.
NANOS_SUFFIX = " nanos"


def spread(column: Column, is_present: pa.BooleanArray) -> Column:
    """Puts the values, in order, where one is present, and nulls between them."""
    if len(column.values) == len(is_present):
        return column
    counts = pc.cumulative_sum(is_present.cast(pa.int64()))
    indexes = pc.if_else(is_present, pc.subtract(counts, 1), None)
    positions = pc.indices_nonzero(is_present)
    return Column(
        column.values.take(indexes),
        {positions[at].as_py(): error for at, error in column.misfits.items()},
        None if column.nanos is None else column.nanos.take(indexes),
    )


def struct_of(fields: Iterable[tuple[str, Column]], length: int) -> Column:
    """A field that can only be null gets no column, so that a later schema may give it a type."""
    arrays: list[tuple[str, pa.Array]] = []
    misfits: dict[int, FieldError] = {}
    for name, column in fields:
        if column.values.type != pa.null():
            arrays.append((name, column.values))
        if column.nanos is not None:
            arrays.append((name + NANOS_SUFFIX, column.nanos))
        for at, error in column.misfits.items():
            misfits.setdefault(at, error.under(name))
    names, values = zip(*arrays or [(EMPTY_MARKER, pa.repeat(True, length))], strict=True)
    return Column(pa.StructArray.from_arrays(values, names), misfits)


def list_of(counts: Iterable[int], items: Column) -> Column:
    return _containers(counts, items, pa.ListArray.from_arrays, lambda _, index: index)


def map_of(counts: Iterable[int], keys: pa.Array, items: Column) -> Column:
    def build(offsets: pa.Array, values: pa.Array) -> pa.Array:
        return pa.MapArray.from_arrays(offsets, keys, values)

    return _containers(counts, items, build, lambda at, _: str(keys[at]))


def _containers(
    counts: Iterable[int],
    items: Column,
    build: Callable[[pa.Array, pa.Array], pa.Array],
    step: Callable[[int, int], str | int],
) -> Column:
    """`step` names an item, given its position among all and its index in its container."""
    starts = list(accumulate(counts, initial=0))
    misfits = {}
    for at, error in items.misfits.items():
        if (owner := bisect_right(starts, at) - 1) not in misfits:
            misfits[owner] = error.under(step(at, at - starts[owner]))
    offsets = pa.array(starts, pa.int32())
    values = items.values.cast(pa.string()) if items.values.type == pa.null() else items.values
    nanos = None if items.nanos is None else build(offsets, items.nanos)
    return Column(build(offsets, values), misfits, nanos)


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def table_of(
    records: Column, indexes: Sequence[int], reasons: dict[int, str]
) -> tuple[pa.Table, dict[int, str]]:
    """Leaves out the structs that have a misfit, and adds each to `reasons` under its index."""
    structs = records.values
    if records.misfits:
        structs = structs.filter([at not in records.misfits for at in range(len(structs))])
        reasons |= {indexes[at]: str(error.for_user()) for at, error in records.misfits.items()}
    return pa.Table.from_struct_array(structs), reasons

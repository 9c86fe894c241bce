"""Turns a table's long columns into doubles by a rewrite, since not every reader has Delta's own
type widening. A column that holds a number which a double would round stays as it is."""

import logging
from collections.abc import Iterator
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DoubleType,
    LongType,
    MapType,
    StructField,
    StructType,
)

from kbroker.columns.evolution import MAX_EXACT_INTEGER
from kbroker.pipeline.tables.tracked_table import TrackedTable

log = logging.getLogger("kbroker.pipeline")

# Field names, and the class of each array or map on the way.
Path = tuple[str | type[DataType], ...]


def widen(table: TrackedTable, old: StructType, wanted: StructType) -> StructType:
    """Returns `wanted`, with a long wherever the table cannot be widened."""
    paths = list(_widened_paths(old, wanted, ()))
    if not paths:
        return wanted
    rows = table.read()
    whole = F.struct("*")
    [found] = rows.select(*(F.bool_or(_would_round(whole, path)) for path in paths)).collect()
    widened = old
    for path, would_round in zip(paths, found, strict=True):
        if would_round:
            wanted = _with_type(wanted, path, LongType())
        else:
            log.info("rewriting the table, as %s now holds fractions", _shown(path))
            widened = _with_type(widened, path, DoubleType())
    if widened != old:
        converted = rows.select(whole.cast(widened).alias("row")).select("row.*")
        table.replace_rows(converted, table.progress, widened)
    return wanted


def _widened_paths(old: DataType, new: DataType, path: Path) -> Iterator[Path]:
    match old, new:
        case LongType(), DoubleType():
            yield path
        case StructType() as before, StructType() as after:
            for each in before:
                name = each.name
                yield from _widened_paths(each.dataType, after[name].dataType, (*path, name))
        case ArrayType(elementType=inner), ArrayType(elementType=new_inner):
            yield from _widened_paths(inner, new_inner, (*path, ArrayType))
        case MapType(valueType=inner), MapType(valueType=new_inner):
            yield from _widened_paths(inner, new_inner, (*path, MapType))


def _would_round(value: Column, path: Path) -> Column:
    if not path:
        return ~value.between(-MAX_EXACT_INTEGER, MAX_EXACT_INTEGER)
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        return _would_round(value.getField(step), rest)
    items = F.map_values(value) if step is MapType else value
    return F.exists(items, lambda item: _would_round(item, rest))


def _with_type(outer: Any, path: Path, leaf: DataType) -> Any:
    if not path:
        return leaf
    step, rest = path[0], path[1:]
    if step is ArrayType:
        return ArrayType(_with_type(outer.elementType, rest, leaf))
    if step is MapType:
        return MapType(outer.keyType, _with_type(outer.valueType, rest, leaf))
    field = outer[step]
    changed = StructField(field.name, _with_type(field.dataType, rest, leaf), True, field.metadata)
    return StructType([changed if each.name == step else each for each in outer])


def _shown(path: Path) -> str:
    return repr(".".join(step for step in path if isinstance(step, str)))

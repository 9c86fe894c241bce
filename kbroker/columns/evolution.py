"""How columns grow, and how rows take on the grown columns without a change to any value.

Columns are a schema of a record's fields, without `_kafka`. Two columns are the same one if they
hold the same field, whatever `names` calls them. Keep their metadata, which tells that.
"""

from bisect import bisect_right
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.names import ColumnNames, FieldPath, field_name, shown
from kbroker.columns.raw import KAFKA_FIELD
from kbroker.errors import KbrokerError

MAX_EXACT_INTEGER = 2**53  # A double holds every integer up to this size.


class MisfitError(KbrokerError):
    """A value would be lost or changed in its column. The message names the field."""


class Fitted(NamedTuple):
    """What stands at a position that has a reason is of no use."""

    array: pa.Array
    reasons: dict[int, str]


def merge_columns(known: pa.Schema, new: pa.Schema, *, widen: bool = True) -> pa.Schema:
    """Adds the new fields at any depth, and with `widen` turns int64 into float64 where they meet.
    In any other conflict the known type stays."""
    return pa.schema(_merged_fields(list(known), list(new), widen, [KAFKA_FIELD.name]))


def conform(rows: pa.RecordBatch | pa.Table, columns: pa.Schema) -> pa.RecordBatch | pa.Table:
    """The same rows in these columns, and then `_kafka` if they have it. Raises `MisfitError`."""
    has_kafka = KAFKA_FIELD.name in rows.schema.names
    columns = pa.schema([each for each in columns if each.name != KAFKA_FIELD.name])
    schema = columns.append(rows.schema.field(KAFKA_FIELD.name)) if has_kafka else columns
    if isinstance(rows, pa.Table):
        return pa.Table.from_batches([conform(each, columns) for each in rows.to_batches()], schema)
    fitted = fit(struct_of(rows.columns, list(rows.schema), len(rows)), pa.struct(list(schema)))
    if fitted.reasons:
        raise MisfitError(fitted.reasons[min(fitted.reasons)])
    return pa.RecordBatch.from_struct_array(fitted.array)


def fit(array: pa.Array, wanted: pa.DataType, path: FieldPath = ()) -> Fitted:
    """The values in the wanted type, and the reason for each one that it cannot hold."""
    given = array.type
    if given.equals(wanted, check_metadata=True):
        return Fitted(array, {})
    if array.null_count == len(array):
        return Fitted(pa.nulls(len(array), wanted), {})
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        return _fit_struct(array, wanted, path)
    if any(is_kind(given) and is_kind(wanted) for is_kind in (pa.types.is_list, pa.types.is_map)):
        return _fit_items(array, wanted, path)
    if given == pa.int64() and wanted == pa.float64():
        above, below = pc.greater(array, MAX_EXACT_INTEGER), pc.less(array, -MAX_EXACT_INTEGER)
        reasons = _where(pc.or_(above, below), too_large_for_double(path))
        return Fitted(array.cast(wanted, safe=False), reasons)
    reason = f"{shown(path)} holds {type_name(given)}, and its column is {type_name(wanted)}"
    if any(is_kind(given) and is_kind(wanted) for is_kind in (pa.types.is_decimal, _is_bytes)):
        return _cast(array, wanted, reason)
    return Fitted(pa.nulls(len(array), wanted), _where(array.is_valid(), reason))


def struct_of(
    arrays: list[pa.Array], fields: list[pa.Field], length: int, mask: pa.Array | None = None
) -> pa.StructArray:
    """Unlike pyarrow's own, it keeps its length when it has no fields."""
    if not fields:
        return pa.repeat(pa.scalar({}, pa.struct([])), length)
    return pa.StructArray.from_arrays(arrays, fields=fields, mask=mask)


def field_count(data_type: pa.DataType) -> int:
    """The fields of its structs, at every depth."""
    if pa.types.is_struct(data_type):
        return sum(1 + field_count(each.type) for each in data_type)
    return sum(field_count(data_type.field(n).type) for n in range(data_type.num_fields))


def type_name(data_type: pa.DataType) -> str:
    """A nested type is named without its parts, which may be many."""
    return str(data_type).partition("<")[0]


def too_large_for_double(path: FieldPath) -> str:
    return f"{shown(path)} holds an integer beyond 2^53, which a column of doubles would round"


def _merged_fields(
    known: list[pa.Field], new: list[pa.Field], widen: bool, reserved: list[str]
) -> list[pa.Field]:
    types = {field_name(each): each.type for each in new}
    merged = [
        each.with_type(_merged(each.type, types.pop(field_name(each), each.type), widen))
        for each in known
    ]
    names = ColumnNames([*reserved, *(each.name for each in known)])
    return merged + names.add({name: _merged(None, each, widen) for name, each in types.items()})


def _merged(known: pa.DataType | None, new: pa.DataType, widen: bool) -> pa.DataType:
    if pa.types.is_struct(new) and (known is None or pa.types.is_struct(known)):
        return pa.struct(_merged_fields([] if known is None else list(known), list(new), widen, []))
    if pa.types.is_list(new) and (known is None or pa.types.is_list(known)):
        item = _merged(None if known is None else known.value_type, new.value_type, widen)
        return pa.list_(item if known is None else known.value_field.with_type(item))
    if pa.types.is_map(new) and (known is None or pa.types.is_map(known)):
        item = _merged(None if known is None else known.item_type, new.item_type, widen)
        return pa.map_((new if known is None else known).key_type, item)
    if known is None or (widen and known == pa.int64() and new == pa.float64()):
        return new
    return known


def _fit_struct(array: pa.StructArray, wanted: pa.StructType, path: FieldPath) -> Fitted:
    given = dict(zip(map(field_name, array.type), array.flatten(), strict=True))
    arrays, reasons = [], dict[int, str]()
    for column in wanted:
        if (name := field_name(column)) in given:
            fitted = fit(given.pop(name), column.type, (*path, name))
            arrays.append(fitted.array)
            reasons = fitted.reasons | reasons
        else:
            arrays.append(pa.nulls(len(array), column.type))
    for name, values in given.items():
        if _holds_values(values.type):
            reasons = _where(values.is_valid(), f"{shown((*path, name))} has no column") | reasons
    return Fitted(struct_of(arrays, list(wanted), len(array), _null_mask(array)), reasons)


def _fit_items(array: pa.ListArray, wanted: pa.DataType, path: FieldPath) -> Fitted:
    if array.offset or array.offsets[-1].as_py() != len(array.values):
        array = pa.concat_arrays([array])  # A slice still has the items of its neighbours.
    offsets, mask, path = array.offsets, _null_mask(array), (*path, None)
    if pa.types.is_map(wanted):
        keys = fit(array.keys, wanted.key_type, path)
        if keys.reasons:
            reason = next(iter(keys.reasons.values()))
            return Fitted(pa.nulls(len(array), wanted), _where(array.is_valid(), reason))
        items = fit(array.items, wanted.item_type, path)
        result = pa.MapArray.from_arrays(offsets, keys.array, items.array, wanted, mask=mask)
    else:
        items = fit(array.values, wanted.value_type, path)
        result = pa.ListArray.from_arrays(offsets, items.array, wanted, mask=mask)
    starts = offsets.to_pylist() if items.reasons else []
    reasons = {bisect_right(starts, item) - 1: reason for item, reason in items.reasons.items()}
    return Fitted(result, {row: each for row, each in reasons.items() if array[row].is_valid})


def _cast(array: pa.Array, wanted: pa.DataType, reason: str) -> Fitted:
    """Arrow refuses the whole array for one value that would change."""
    try:
        return Fitted(array.cast(wanted), {})
    except pa.ArrowInvalid:
        if len(array) == 1:
            return Fitted(pa.nulls(1, wanted), {0: reason})
    half = len(array) // 2
    first, second = _cast(array[:half], wanted, reason), _cast(array[half:], wanted, reason)
    reasons = first.reasons | {half + position: reason for position in second.reasons}
    return Fitted(pa.concat_arrays([first.array, second.array]), reasons)


def _holds_values(data_type: pa.DataType) -> bool:
    if pa.types.is_nested(data_type):
        return any(_holds_values(data_type.field(n).type) for n in range(data_type.num_fields))
    return not pa.types.is_null(data_type)


def _is_bytes(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _null_mask(array: pa.Array) -> pa.Array | None:
    return array.is_null() if array.null_count else None


def _where(mask: pa.Array, reason: str) -> dict[int, str]:
    return dict.fromkeys(pc.indices_nonzero(mask).to_pylist(), reason)

"""The columns of a read, which grow from chunk to chunk as a table's do from batch to batch."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.decoder import Decoded
from kbroker.columns.evolution import MAX_EXACT_INTEGER
from kbroker.columns.json_columns import MAX_FIELDS
from kbroker.columns.names import FieldPath, field_name


class GrowingColumns:
    def __init__(self) -> None:
        self.schema = pa.schema([])
        # An empty array or object has no type, so it is read as null until its field has a column.
        self.may_have_lost_empties = False
        self._has_rows = False
        self._empty_fields: set[FieldPath] = set()
        self._large_integers: set[FieldPath] = set()

    def allowed(self, wanted: pa.Schema) -> pa.Schema:
        """`wanted`, but with int64 wherever a double would round an earlier row's integer."""
        return pa.schema(list(self._unwidened(pa.struct(wanted), ())))

    def grow(self, decoded: Decoded) -> None:
        schema, rows = decoded.columns, decoded.rows
        if self._has_rows and not schema.equals(self.schema):
            before, after = (_nested_count(pa.struct(each)) for each in (self.schema, schema))
            self.may_have_lost_empties |= after > before or len(self._empty_fields) > MAX_FIELDS
            self.may_have_lost_empties |= not self._empty_fields.isdisjoint(
                _paths(pa.struct(schema), ())
            )
        if len(self._empty_fields) <= MAX_FIELDS:
            self._empty_fields |= decoded.empty_fields
        self.schema = schema
        self._has_rows |= len(rows) > 0
        for name in schema.names:
            self._large_integers.update(_large_integers(rows[name], (name,)))

    def _unwidened(self, kind: pa.DataType, path: FieldPath) -> pa.DataType:
        if not any(each[: len(path)] == path for each in self._large_integers):
            return kind
        if pa.types.is_struct(kind):
            return pa.struct([f.with_type(self._unwidened(f.type, (*path, f.name))) for f in kind])
        if pa.types.is_map(kind):
            return pa.map_(kind.key_type, self._unwidened(kind.item_type, (*path, None)))
        if pa.types.is_list(kind):
            item = self._unwidened(kind.value_type, (*path, None))
            return pa.list_(kind.value_field.with_type(item))
        return pa.int64()


def _large_integers(array: pa.Array, path: FieldPath) -> Iterator[FieldPath]:
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _large_integers(child, (*path, field.name))
    elif pa.types.is_map(array.type):
        yield from _large_integers(array.items, (*path, None))
    elif pa.types.is_list(array.type):
        yield from _large_integers(array.flatten(), (*path, None))
    elif array.type == pa.int64():
        ends = pc.min_max(array).as_py().values()
        if any(abs(each or 0) > MAX_EXACT_INTEGER for each in ends):
            yield path


def _paths(kind: pa.DataType, path: FieldPath) -> Iterator[FieldPath]:
    yield path
    if pa.types.is_struct(kind):
        for each in kind:
            yield from _paths(each.type, (*path, field_name(each)))
    elif pa.types.is_list(kind):
        yield from _paths(kind.value_type, (*path, None))


def _nested_count(kind: pa.DataType) -> int:
    parts = (_nested_count(kind.field(n).type) for n in range(kind.num_fields))
    return int(pa.types.is_nested(kind)) + sum(parts)

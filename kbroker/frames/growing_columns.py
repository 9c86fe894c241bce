"""The columns of a read, which grow from chunk to chunk as a table's do from batch to batch."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kbroker.columns.evolution import MAX_EXACT_INTEGER

_Path = tuple[str | None, ...]  # None stands for the items of a list or a map.


class GrowingColumns:
    def __init__(self) -> None:
        self.schema = pa.schema([])
        # An empty array or object has no type, so it is read as null until its field has a column.
        self.may_have_lost_empties = False
        self._has_rows = False
        self._large_integers: set[_Path] = set()

    def allowed(self, wanted: pa.Schema) -> pa.Schema:
        """`wanted`, but with int64 wherever a double would round an earlier row's integer."""
        return pa.schema(list(self._unwidened(pa.struct(wanted), ())))

    def grow(self, schema: pa.Schema, rows: pa.RecordBatch) -> None:
        if self._has_rows:
            before, after = (_nested_count(pa.struct(each)) for each in (self.schema, schema))
            self.may_have_lost_empties |= after > before
        self.schema = schema
        self._has_rows |= len(rows) > 0
        for name in schema.names:
            self._large_integers.update(_large_integers(rows[name], (name,)))

    def _unwidened(self, kind: pa.DataType, path: _Path) -> pa.DataType:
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


def _large_integers(array: pa.Array, path: _Path) -> Iterator[_Path]:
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


def _nested_count(kind: pa.DataType) -> int:
    parts = (_nested_count(kind.field(n).type) for n in range(kind.num_fields))
    return int(pa.types.is_nested(kind)) + sum(parts)

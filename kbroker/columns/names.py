"""The name of a field's column, where Delta Lake or Spark would refuse the field's own.

A renamed column has its field's name in its metadata, so two fields never share a column.
"""

import json
import re
from collections.abc import Iterable

import pyarrow as pa

# The fields from the record's top down. None stands for the items of a list or a map.
FieldPath = tuple[str | None, ...]

# Spark's key for a column's metadata in Arrow. Delta stores that in the table's schema.
SPARK_METADATA = b"SPARK::metadata::json"
_FIELD_NAME = "kbroker.field"
_REFUSED = re.compile(r"[ ,;{}()=\x00-\x1f]")
_MAX_SHOWN_CHARS = 200


def field_name(column: pa.Field) -> str:
    """The name that records have for this column."""
    if text := (column.metadata or {}).get(SPARK_METADATA):
        return str(json.loads(text).get(_FIELD_NAME, column.name))
    return str(column.name)


class ColumnNames:
    """Names the new columns of one table or struct."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(map(_without_case, taken))

    def add(self, fields: dict[str, pa.DataType]) -> list[pa.Field]:
        """A column for each field, in order. Those that can keep their names choose first."""
        in_turn = sorted(fields, key=lambda name: _allowed(name) != name)
        columns = {name: self._column(name, fields[name]) for name in in_turn}
        return [columns[name] for name in fields]

    def _column(self, name: str, data_type: pa.DataType) -> pa.Field:
        chosen = stem = _allowed(name)
        number = 1
        while _without_case(chosen) in self._taken:
            number += 1
            chosen = f"{stem}_{number}"
        self._taken.add(_without_case(chosen))
        metadata = None if chosen == name else {SPARK_METADATA: json.dumps({_FIELD_NAME: name})}
        return pa.field(chosen, data_type, metadata=metadata)


def shown(path: FieldPath) -> str:
    """For messages, as in `the field 'items[].price'`."""
    text = "".join("[]" if name is None else f".{name}" for name in path)[1:]
    return f"the field {text[:_MAX_SHOWN_CHARS]!r}"


def _allowed(name: str) -> str:
    return _REFUSED.sub("_", name) or "_"


def _without_case(name: str) -> str:
    """Java also takes the Turkish dotted and dotless i for an i."""
    return name.upper().casefold().replace("\u0307", "")

"""The bounds on what a schema, and a record of it, may make of columns."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from kbroker.columns.json_columns import MAX_DEPTH
from kbroker.schemas.schema import InvalidSchemaError

# Types that each use the one before them twice double the fields with every line of a schema.
MAX_FIELDS_OF_SCHEMAS = 10_000
# An item of a list takes a cell of about 8 bytes in each of its columns, even if it is null and
# takes one byte of the record, or none.
MAX_FREE_CELLS = 4096
MAX_CELLS_PER_BYTE = 64
_CELL_BYTES = 8


class FieldBudget:
    def __init__(self) -> None:
        self._left = MAX_FIELDS_OF_SCHEMAS

    def spend(self, fields: int) -> None:
        self._left -= fields
        if self._left < 0:
            raise InvalidSchemaError(f"it has more than {MAX_FIELDS_OF_SCHEMAS} fields as columns")


class Place(NamedTuple):
    """Where a type stands in a schema."""

    enclosing: tuple[Hashable, ...] = ()
    path: str = ""

    def inside(self, enclosing: Hashable, field: str | None = None) -> "Place":
        path = self.path if field is None else f"{self.path}.{field}".removeprefix(".")
        return Place((*self.enclosing, enclosing), path)

    def has_no_columns(self, nested_type: Hashable) -> bool:
        """Whether the type is inside itself here, or deeper than columns go."""
        return nested_type in self.enclosing or len(self.enclosing) >= MAX_DEPTH


def cells_of_longest(texts: Iterable[str]) -> int:
    """An enum's value takes a byte of a record, and its whole name in a column."""
    return 1 + max(map(len, texts), default=0) // _CELL_BYTES


def cells_of_json(value: object) -> int:
    """The least that its text would take. The value shares its names, and the text repeats them."""
    chars, pending = 0, [value]
    while pending:
        if isinstance(each := pending.pop(), str):
            chars += len(each)
        elif isinstance(each, dict):
            chars += sum(map(len, each))
            pending += each.values()
        elif isinstance(each, list):
            pending += each
    return 1 + chars // _CELL_BYTES


def too_many_cells(field: str) -> str:
    return (
        f"Field {field[:200]!r}: its items would take more than {MAX_CELLS_PER_BYTE} cells of "
        "columns for each byte of the record"
    )

"""Turns rows into keys and JSON objects."""

import json
from collections.abc import Iterable, Iterator, Sequence
from json.encoder import encode_basestring

from kbroker.files.body import read_batches
from kbroker.files.column_types import Column
from kbroker.files.errors import FileError
from kbroker.files.layout import Layout
from kbroker.files.numbers import PATTERNS, declared_to_json, to_json
from kbroker.files.options import CsvOptions

# A row's line, its key as the file spells it, and its JSON.
RowRecord = tuple[int, str | None, str]


def read_records(
    layout: Layout, options: CsvOptions, columns: Sequence[Column], chunks: Iterable[bytes]
) -> Iterator[list[RowRecord]]:
    for batch in read_batches(layout, options, chunks):
        lines, rows = zip(*batch, strict=True)
        cells = dict(zip(layout.columns, zip(*rows, strict=True), strict=True))
        try:
            members = [_members(column, cells[column.name], options) for column in columns]
        except ValueError as error:
            raise FileError(f"{layout.name} {error}") from None
        values = ["{" + ",".join(filter(None, row)) + "}" for row in zip(*members, strict=True)]
        keys: Sequence[str | None] = [None] * len(lines)
        if options.key is not None:
            keys = [None if key in ("", options.null) else key for key in cells[options.key]]
        yield list(zip(lines, keys, values, strict=True))


def _members(column: Column, cells: Sequence[str], options: CsvOptions) -> Iterator[str]:
    """Each cell as `"name":value`, or as nothing if it is left out."""
    mark, values = options.decimal_mark, set(cells) - {"", options.null or ""}
    if column.type == "text":
        texts = {value: encode_basestring(value) for value in values}
    elif column.type == "number":
        if not all(map(PATTERNS[mark].fullmatch, values)):
            raise ValueError("changed while it was read: try again once it is complete")
        texts = {value: to_json(value, mark) for value in values}
    else:
        texts = {value: _declared(value, column.types, mark) for value in values}
    start = f"{encode_basestring(column.name)}:"
    members = {value: start + text for value, text in texts.items()}
    may_be_absent = "null" not in column.types and "absent" in column.types
    members[""] = members[options.null or ""] = "" if may_be_absent else f"{start}null"
    if "string" in column.types and not column.types & {"null", "absent"}:
        members[""] = f'{start}""'
    return map(members.__getitem__, cells)


def _declared(cell: str, types: frozenset[str], mark: str | None) -> str:
    """What fits none of the types stays a string. The schema then refuses it, or reads it as a
    time or a symbol."""
    if "number" in types and (number := declared_to_json(cell, mark)):
        return number
    if "boolean" in types and (word := cell.strip().lower()) in ("true", "false"):
        return word
    if types & {"object", "array"} and cell.lstrip().startswith(("{", "[")) and _is_json(cell):
        return cell
    return encode_basestring(cell)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True

"""What the start of a text file shows: its encoding and, for CSV, its delimiter and header."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple, Protocol

from kbroker.pipeline.errors import PipelineError

NOT_UTF8 = "is not UTF-8 text, perhaps Windows-1252: save it as UTF-8"
HEAD_BYTES = 256 * 1024
_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 200
_OTHER_KINDS = {
    b"PK\3\4": "a workbook or a zip file",
    b"PAR1": "Parquet",
    b"\xd0\xcf\x11\xe0": "a workbook",
}


class Readable(Protocol):
    def read(self, max_bytes: int) -> bytes: ...


class FileHead(NamedTuple):
    encoding: str
    text: str
    is_whole: bool


class Dialect(NamedTuple):
    encoding: str
    delimiter: str
    columns: tuple[str, ...]
    title_rows: int  # Above the header, not counting empty lines.
    unnamed: frozenset[str]  # The columns that the header gives no name.
    has_mixed_line_ends: bool
    has_space_after_delimiter: bool


def head_of(file: Readable) -> FileHead:
    data = file.read(HEAD_BYTES)
    for start, kind in _OTHER_KINDS.items():
        if data.startswith(start):
            raise PipelineError(f"{file} is {kind}, not text: export it as CSV, or give its format")
    # Spark takes Java's spelling, such as UTF-16LE for utf-16-le.
    encoding = re.sub(r"-SIG$|-(?=[BL]E$)", "", json.detect_encoding(data).upper())
    is_whole = len(data) < HEAD_BYTES
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, is_whole)
    except UnicodeError:
        raise PipelineError(f"{file} {NOT_UTF8}") from None
    return FileHead(encoding, text.removeprefix("\ufeff"), is_whole)


def dialect_of(file: Readable, delimiter: str | None) -> Dialect | None:
    """Returns None for a file without any row."""
    head = head_of(file)
    if not head.text.strip():
        return None
    if delimiter is None and head.text.startswith("sep=") and head.text[5:6] in "\r\n":
        delimiter = head.text[4:5]  # Excel's hint.
    is_mixed = set(re.findall(r"\r?\n", re.sub(r'"[^"]*"', "", head.text))) == {"\n", "\r\n"}
    if is_mixed:  # Spark will split at LF, and so take a lone CR for a row.
        head = head._replace(text=re.sub(r"(?m)^\r$", " ", head.text))
    tables = {each: _rows(head, each) for each in ([delimiter] if delimiter else _DELIMITERS)}
    delimiter = max(tables, key=lambda each: _fit(tables[each]))
    rows = tables[delimiter]
    title_rows = _title_rows(rows)
    if title_rows is None:
        raise PipelineError(f"{file} has no header row: its first row must name the columns")
    header = rows[title_rows]
    is_spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    if is_spaced:
        header = _rows(head, delimiter, is_spaced)[title_rows]
    names = [name.strip() or f"column_{n}" for n, name in enumerate(header, start=1)]
    unnamed = frozenset(names) - {name.strip() for name in header}
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PipelineError(f"{file} has two columns named {repeated[0]!r}: rename one")
    return Dialect(head.encoding, delimiter, tuple(names), title_rows, unnamed, is_mixed, is_spaced)


def _rows(head: FileHead, delimiter: str, is_spaced: bool = False) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(
        io.StringIO(head.text, newline=""), delimiter=delimiter, skipinitialspace=is_spaced
    )
    try:
        rows.extend(islice(filter(None, reader), _SAMPLED_ROWS))
    except csv.Error:
        return rows  # A very long field. The rows before it will do.
    return rows if head.is_whole or len(rows) in (1, _SAMPLED_ROWS) else rows[:-1]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(rows: list[list[str]]) -> tuple[bool, int, int]:
    """The right delimiter gives most rows one width. Decimal commas do not split the header."""
    width = _usual_width(rows)
    return width > 1, sum(len(row) == width for row in rows), width


def _title_rows(rows: list[list[str]]) -> int | None:
    """A title fills one cell, where a table's header fills several. Spreadsheets pad it."""
    width = _usual_width(rows)
    for number, row in enumerate(rows):
        filled = [bool(cell.strip()) for cell in row]
        # pandas saves one column beside an index without a name.
        if sum(filled) > (width > 1) or (width == 2 and filled == [False, True]):
            return number
    return None

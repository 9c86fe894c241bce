"""Splits a file's bytes into rows of cells."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from kbroker.files.errors import FileError

MAX_LINE_CHARS = 32 * 1024 * 1024


class Dialect(NamedTuple):
    """Quotes are always those of RFC 4180. Any other guess would take characters out of cells."""

    delimiter: str
    has_space_after_delimiter: bool = False


# The line that a row starts on, from 1, and its cells.
Row = tuple[int, list[str]]


def read_lines(name: str, chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Yields lines with their ends, which may be LF, CRLF or CR."""
    count, rest, is_first = 0, "", True
    try:
        for text in codecs.iterdecode(chunks, encoding):
            text, is_first = text.removeprefix("\ufeff") if is_first else rest + text, False
            # The last line may go on in the next chunk, if only by the LF after its CR.
            *lines, rest = io.StringIO(text, newline="").readlines() or [""]
            if len(rest) > MAX_LINE_CHARS:
                raise FileError(f"{name} has a line of over {MAX_LINE_CHARS:,} characters")
            count += len(lines)
            yield from lines
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            count += (rest + error.object[: error.start].decode(encoding, "replace")).count("\n")
        raise FileError(
            f"{name}, line {count + 1}, is not {encoding}: give the file's --encoding"
        ) from None
    if rest:
        yield rest


def read_rows(name: str, lines: Iterable[str], dialect: Dialect, skip: int = 0) -> Iterator[Row]:
    """Leaves out the first `skip` lines, and rows that hold nothing but spaces."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    reader = csv.reader(
        islice(lines, skip, None),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.has_space_after_delimiter,
        strict=True,
    )
    line = skip + 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        is_open = "end of data" in str(error) or "field limit" in str(error)
        fault = "that is never closed" if is_open else "in the middle of a quoted field"
        raise FileError(
            f"{name}, line {line}, has a quote {fault}: correct it, and double each quote "
            "inside quotes"
        ) from None

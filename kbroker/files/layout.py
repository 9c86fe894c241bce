"""How one file is laid out, as its start shows: its dialect, its columns and its first record."""

import codecs
import io
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from kbroker.files.dialect import detect_delimiter, hinted_delimiter, sample_rows
from kbroker.files.errors import FileError
from kbroker.files.header import find_header
from kbroker.files.options import CsvOptions
from kbroker.files.rows import Dialect, read_rows

HEAD_BYTES = 1024 * 1024


class Layout(NamedTuple):
    name: str
    encoding: str
    dialect: Dialect
    first_line: int  # Of the header, or else of the first record.
    header: list[str] | None  # As it is written.
    columns: tuple[str, ...]
    unnamed: frozenset[str]


def find_layout(
    name: str, head: bytes, encoding: str, options: CsvOptions, note: Callable[[str], None]
) -> Layout | None:
    """`head` is the file's first `HEAD_BYTES`. Returns None for a file without any row."""
    is_whole = len(head) < HEAD_BYTES
    try:
        # The check of the whole file names the line of a faulty byte.
        text = codecs.getincrementaldecoder(encoding)("replace").decode(head, is_whole)
    except UnicodeError as error:
        raise FileError(f"{name} is not {encoding} ({error}): give its --encoding") from None
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
    lines = lines if is_whole else lines[:-1]
    hint = hinted_delimiter(lines[0]) if lines else None
    skip = max(options.skip_rows or 0, bool(hint))
    delimiter = options.delimiter or hint
    dialect = Dialect(delimiter or detect_delimiter(name, lines, skip, options.decimal_comma))
    if not (rows := sample_rows(lines, dialect, skip)):
        if not is_whole:
            raise FileError(f"{name} has no whole row in its first {HEAD_BYTES:,} bytes")
        if next(read_rows(name, lines, dialect, skip), None) is None:  # It raises the fault.
            return None
    line, cells = rows[0]
    if not options.no_header and options.skip_rows is None:
        line, cells = find_header(name, rows, dialect.delimiter, options.null, note)
    if any(cells[1:]) and all(cell.startswith(" ") for cell in cells[1:] if cell):
        dialect = dialect._replace(has_space_after_delimiter=True)
        line, cells = next(read_rows(name, lines, dialect, line - 1))
    given = [""] * len(cells) if options.no_header else [cell.strip() for cell in cells]
    columns = tuple(each or f"column_{n}" for n, each in enumerate(given, start=1))
    if repeated := [each for each, count in Counter(columns).items() if count > 1]:
        raise FileError(
            f"{name} has two columns named {repeated[0]!r}: rename one, or give --no-header "
            f"--skip-rows {line} to number them"
        )
    if options.no_header:
        return Layout(name, encoding, dialect, line, None, columns, frozenset())
    return Layout(name, encoding, dialect, line, cells, columns, frozenset(columns) - set(given))

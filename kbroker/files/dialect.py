"""A file's delimiter. CleverCSV chooses among those that split the rows, and a tie is refused."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from statistics import multimode

from kbroker.files.errors import FileError, missing_library
from kbroker.files.rows import Dialect, Row, read_rows

SAMPLED_ROWS = 200
_DELIMITERS = ",;\t|"
_DETECTED_CHARS, _DETECTED_LINE_CHARS = 16 * 1024, 4 * 1024  # Detection is slow on long text.


def hinted_delimiter(first_line: str) -> str | None:
    """Excel's first line, such as `sep=;`."""
    hint = re.fullmatch(r'"?sep=([^"\r\n])"?\1*\s*', first_line, re.IGNORECASE)
    return hint[1] if hint else None


def sample_rows(lines: Sequence[str], dialect: Dialect, skip: int) -> list[Row]:
    """The rows before the first faulty one, which the check of the whole file reports."""
    rows: list[Row] = []
    with suppress(FileError):
        rows.extend(islice(read_rows("", lines, dialect, skip), SAMPLED_ROWS))
    return rows


def usual_width(rows: Sequence[Row]) -> int:
    return max(multimode(len(cells) for _, cells in rows), default=0)


def detect_delimiter(name: str, lines: Sequence[str], skip: int, has_decimal_comma: bool) -> str:
    tables = {each: sample_rows(lines, Dialect(each), skip) for each in _DELIMITERS}
    fitting = [each for each, rows in tables.items() if _is_split(rows)]
    # Quoted cells can hide every row from a wrong delimiter, so the most rows count.
    most = max(map(len, tables.values()))
    even = [each for each in fitting if len(tables[each]) == most and _is_even(tables[each])]
    if len(even) > 1 and has_decimal_comma:
        even = [each for each in even if each != ","]
    if len(even) > 1:
        raise FileError(
            f"{name} can be split at {even[0]!r} and at {even[1]!r} alike: give --delimiter"
        )
    if not fitting:
        return ","  # One column, or ragged rows.
    candidates = even or fitting
    text = "".join(line[:_DETECTED_LINE_CHARS] for line in lines[skip : skip + SAMPLED_ROWS])
    if not (found := _detected(text, candidates)) and len(candidates) > 1:
        raise FileError(f"{name} has no delimiter that splits its rows evenly: give --delimiter")
    return found or candidates[0]


def _detected(text: str, delimiters: list[str]) -> str | None:
    try:
        from clevercsv import Detector
    except ModuleNotFoundError as error:
        raise missing_library(error) from None
    # Its parser stops at a NUL.
    found = Detector().detect(text[:_DETECTED_CHARS].replace("\0", ""), delimiters)
    return found.delimiter if found and found.delimiter in delimiters else None


def _is_split(rows: Sequence[Row]) -> bool:
    return bool(rows) and max(usual_width(rows), len(rows[0][1])) > 1


def _is_even(rows: Sequence[Row]) -> bool:
    return len({len(cells) for _, cells in rows}) == 1

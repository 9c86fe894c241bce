"""Finds the header among a file's first rows, and refuses if another row or none could be it."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from kbroker.files.cell_kinds import Kind, is_typed, kind_of
from kbroker.files.dialect import usual_width
from kbroker.files.errors import FileError, shown
from kbroker.files.rows import Row

_MAX_PREAMBLE_ROWS = 50
_YEAR = re.compile(r"(1[89]|20)\d\d")
_SIZE_OF_YEAR = re.compile(r"-?\d{3,5}(\D.*)?")  # Above such amounts, 2000 may be one more.


def find_header(
    name: str, rows: Sequence[Row], delimiter: str, null: str | None, note: Callable[[str], None]
) -> Row:
    sample = _Sample(rows, null)
    at = sample.count_titles()
    line = rows[at][0]

    def quoted(index: int) -> str:
        return f"line {rows[index][0]}, {shown(rows[index][1], delimiter)}"

    def flag(index: int) -> str:
        return f"--skip-rows {rows[index][0] - 1}"

    if (rival := sample.rival_of(at)) is not None:
        raise FileError(
            f"{name} may have its header on {quoted(rival)}: give {flag(rival)} if so, or "
            f"{flag(at)} if it is {quoted(at)}"
        )
    is_one_column = at == 1 and len(rows[0][1]) == 1 and delimiter == ","
    is_set_apart = at and (line > rows[at - 1][0] + 1 or rows[at - 1][1][0].startswith("# "))
    if at and not is_set_apart and not sample.is_confirmed(at):
        raise FileError(
            f"{name} may have a title above its header on {quoted(at)}: give {flag(at)} if so, or "
            f"{flag(0)} if the header is {quoted(0)}"
            + ", with --delimiter ';' if it has one column"
            * is_one_column
        )
    if (value := sample.value_among_names(at)) is not None:
        raise FileError(
            f"{name} may have no header, as {value[:40]!r} in {quoted(at)}, looks like a value: "
            f"give --no-header{f' {flag(at)}' if at else ''} if so, or {flag(at)} if that line "
            "names the columns"
        )
    if sample.is_remark(at):
        raise FileError(
            f"{name} may have its header below {quoted(at)}: give --skip-rows with the number of "
            f"lines above it, or {flag(at)} if that is the header"
        )
    if sample.has_units_below(at):
        raise FileError(
            f"{name} may have units on {quoted(at + 1)}: remove that line, or give {flag(at)} if "
            "it is a record"
        )
    if at:
        note(f"{name}: skipping what is above the header on {quoted(at)}")
    elif not sample.is_confirmed(at):
        note(f"{name}: the header is taken to be {quoted(at)}; if it is a record, give --no-header")
    return rows[at]


class _Sample:
    def __init__(self, rows: Sequence[Row], null: str | None) -> None:
        self._lines = [line for line, _ in rows]
        self._rows = [[cell.strip() for cell in cells] for _, cells in rows]
        self._kinds = [[kind_of(cell, null) for cell in cells] for _, cells in rows]
        self._width = usual_width(rows)

    def count_titles(self) -> int:
        """A title fills one cell, where a header fills several. Spreadsheets pad it."""
        for at, cells in enumerate(self._rows):
            # pandas saves one column beside an index without a name.
            if sum(map(bool, cells)) > (self._width > 1) or (len(cells) == 2 and not cells[0]):
                return at
            if at == 0 and len(cells) == 2 == self._width and self._names_one_column():
                return at
        return 0

    def is_confirmed(self, at: int) -> bool:
        """Whether the row has a word above a column of numbers, dates or the like."""
        return bool(self._words_above_values(at))

    def is_remark(self, at: int) -> bool:
        """Whether the row is a label and its value, or is padded to the table's width."""
        names = self._rows[at]
        return _is_label(names) or (not names[-1] and self._has_values(at, len(names) - 1))

    def has_units_below(self, at: int) -> bool:
        """Whether the next row has only signs such as $ and %. Units in words make it a rival."""
        cells = self._rows[at + 1] if at + 1 < len(self._rows) else []
        if any(map(str.isalnum, "".join(cells))):
            return False
        return any(cell and is_typed(self._below(at + 1, n)) for n, cell in enumerate(cells))

    def rival_of(self, at: int) -> int | None:
        """A later row that could be the header, which would make this one part of a preamble."""
        names, later = self._rows[at], range(at + 1, min(len(self._rows), _MAX_PREAMBLE_ROWS))
        is_label = _is_label(names)
        has_gap = any(not cell and self._has_values(at, n) for n, cell in enumerate(names) if n)
        is_odd = is_label or has_gap or len(names) != self._width or names[0].startswith("#")
        fallback = None
        for other in later:
            cells, kinds = self._rows[other], self._kinds[other]
            if len(cells) != self._width or set(kinds) - {"words", "missing"} or cells == names:
                continue
            is_set_apart = self._lines[other] > self._lines[other - 1] + 1
            if not (is_odd or is_set_apart) and self._recurs(other):
                continue
            if columns := self._words_above_values(other):
                # One word among a column's numbers is a value, if the rows above it are records.
                has_records = other > at + 1 and all(
                    len(self._kinds[between]) == self._width
                    and self._kinds[between][columns[0]] != "words"
                    for between in range(at + 1, other)
                )
                if is_odd or is_set_apart or len(columns) > 1 or not has_records:
                    return other
            elif fallback is None and all(cells[1:]) and not cells[0].endswith(":"):
                is_preamble = is_label or len(names) != self._width
                if is_preamble or (has_gap and not self.is_confirmed(at)):
                    fallback = other
        return fallback

    def value_among_names(self, at: int) -> str | None:
        names, kinds = self._rows[at], self._kinds[at]
        is_series, is_confirmed = self._has_series(at), self.is_confirmed(at)
        for column, (name, kind) in enumerate(zip(names, kinds, strict=True)):
            below = self._below(at, column)
            if kind == "number" and not is_series:
                return name
            if kind in ("date", "address", "boolean") and (kind in below or not below):
                return name
            if is_confirmed:
                continue
            is_null = name.isalpha() or (not name and column > 0)
            if kind == "missing" and is_null and is_typed(below):
                return name
            if kind == "words":
                rows = (row for row in self._rows[at + 1 :] if row != names or len(row) == 1)
                values = [row[column] for row in rows if column < len(row)]
                is_code = _shape(name) != name and {*map(_shape, values)} == {_shape(name)}
                if is_code or name in values:
                    return name
        return None

    def _has_series(self, at: int) -> bool:
        """Whether the names that are numbers are years, ranks, percentiles or pandas' 0, 1, 2."""
        names = self._rows[at]
        if not names[0] and names[1:] == [str(n) for n in range(len(names) - 1)]:
            return True
        columns = [n for n, kind in enumerate(self._kinds[at]) if kind == "number"]
        numbers = [names[n] for n in columns]
        below = [row[n] for row in self._rows[at + 1 :] for n in columns if n < len(row) and row[n]]
        if all(each.endswith("%") for each in numbers):
            return bool(below) and not any(each.endswith("%") for each in below)
        if not all(map(_YEAR.fullmatch, numbers)):
            ranks = [str(n + 1) for n in range(len(numbers))]
            return len(numbers) > 2 and numbers == ranks and columns[0] > 0
        if all(map(_YEAR.fullmatch, below)):
            return False
        steps = [int(b) - int(a) for a, b in pairwise(numbers)]
        is_ordered = all(each > 0 for each in steps) or all(each < 0 for each in steps)
        is_even = len(set(steps)) == 1 and abs(steps[0]) <= 10
        is_unlike = not any(map(_SIZE_OF_YEAR.fullmatch, below))
        return is_ordered and (is_even or is_unlike or self.is_confirmed(at))

    def _recurs(self, at: int) -> bool:
        """Whether a later record has a word of the row in the same column, as names seldom are."""
        cells = self._rows[at]
        later = [row for row in self._rows[at + 1 :] if len(row) == len(cells) and row != cells]
        words = (n for n, kind in enumerate(self._kinds[at]) if kind == "words")
        return any(row[n] == cells[n] for n in words for row in later)

    def _names_one_column(self) -> bool:
        """Whether a delimiter ends each line of a file with one column."""
        return not self._has_values(0, 1)

    def _words_above_values(self, at: int) -> list[int]:
        words = (n for n, kind in enumerate(self._kinds[at]) if kind == "words")
        return [n for n in words if is_typed(self._below(at, n))]

    def _has_values(self, at: int, column: int) -> bool:
        return any(row[column] for row in self._rows[at + 1 :] if column < len(row))

    def _below(self, at: int, column: int) -> list[Kind]:
        rows = (kinds for kinds in self._kinds[at + 1 :] if len(kinds) == self._width)
        return [kinds[column] for kinds in rows if column < len(kinds)]


def _is_label(names: list[str]) -> bool:
    return names[0].endswith(":") and not all(each.endswith(":") for each in names if each)


def _shape(text: str) -> str:
    return re.sub(r"\d+", "\0", text)

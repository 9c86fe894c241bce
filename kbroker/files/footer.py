"""Refuses a file whose last rows look like totals or remarks, which would pass for records."""

import math
import re
from collections import deque
from collections.abc import Iterable, Sequence

from kbroker.files.cell_kinds import is_typed, kind_of
from kbroker.files.errors import FileError, shown
from kbroker.files.layout import Layout
from kbroker.files.numbers import PATTERNS
from kbroker.files.rows import Row

_LAST_ROWS, _COMPARED_ROWS = 5, 200
_MAX_SUMMED_ROWS = 10_000
_ROUNDING = 0.02
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|suma|summa|gesamt(summe)?|razem|итого|"
    r"合计|总计|合計|합계)\s*:?|(opening|closing) balance:?",
    re.IGNORECASE,
)


class FooterCheck:
    def __init__(self, layout: Layout, null: str | None) -> None:
        self._layout, self._null = layout, null
        self._rows: deque[Row] = deque(maxlen=_LAST_ROWS + _COMPARED_ROWS)
        self._count = 0
        self._sums: list[float] = [0.0] * len(layout.columns)

    def add(self, batch: Sequence[Row]) -> None:
        self._rows.extend(batch)
        self._count += len(batch)
        if self._count <= _MAX_SUMMED_ROWS:  # People add totals to sheets, not to bulk exports.
            for n in range(len(self._sums)):
                self._sums[n] += _sum(cells[n] for _, cells in batch)

    def finish(self) -> str | None:
        """Returns a warning if the last row is a record that is labelled as a total."""
        rows = list(self._rows)
        for count in range(min(_LAST_ROWS, len(rows) - 1), 0, -1):
            above, footer = rows[:-count], rows[-count:]
            if all(self._is_footer(row, above, footer) for row in footer):
                line, cells = footer[0]
                raise FileError(
                    f"{self._layout.name}, line {line}, looks like a total or a footer, "
                    f"{shown(cells, self._layout.dialect.delimiter)}: give --skip-footer {count} "
                    "to leave it out, or --skip-footer 0 if it is a record"
                )
        if len(rows) > 1 and _TOTAL.fullmatch(rows[-1][1][0].strip()):
            line, cells = rows[-1]
            return (
                f"{self._layout.name}, line {line}: {shown(cells, self._layout.dialect.delimiter)} "
                "is taken for a record; if it is a total, give --skip-footer 1"
            )
        return None

    def _is_footer(self, row: Row, above: list[Row], footer: list[Row]) -> bool:
        cells = [cell.strip() for cell in row[1]]
        columns = list(zip(*(each for _, each in above), strict=True))
        first = next(n for n, cell in enumerate(cells) if cell)
        label, others = cells[first], cells[first + 1 :]
        is_word = kind_of(label, self._null) == "words"
        if len(cells) == 1 or label in columns[first]:
            return False
        if _TOTAL.fullmatch(label) and "words" not in map(kind_of, others):
            is_in_line = footer == [row] and row[0] == above[-1][0] + 1
            is_name = label.isalpha() and not is_typed(map(kind_of, columns[first]))
            return not (is_in_line and is_name and all(cells) and self._lacks_sums(cells, columns))
        # Any other footer leaves a cell empty that the records fill.
        if not any(not cell and all(column) for cell, column in zip(cells, columns, strict=True)):
            return False
        if is_word and is_typed(kind_of(cell, self._null) for cell in columns[first]):
            return True
        if is_word and not any(others) and footer[0][0] > above[-1][0] + 1:
            return True
        # The third of a few named amounts is often the sum of the first two.
        return len(above) > 1 + is_word and self._holds_sums(cells, footer)

    def _lacks_sums(self, cells: list[str], columns: list[tuple[str, ...]]) -> bool:
        """Whether the last row's numbers surely sum up nothing, even rounded or after subtotals."""
        if self._count > _MAX_SUMMED_ROWS:
            return False
        for cell, column, with_own in zip(cells[1:], columns[1:], self._sums[1:], strict=True):
            if not all(map(PATTERNS[None].fullmatch, {cell, *column} - {"", self._null or ""})):
                return False
            own = _sum([cell])
            if any(math.isclose(n * own, with_own - own, rel_tol=_ROUNDING) for n in (1, 2)):
                return False
        return True

    def _holds_sums(self, cells: list[str], footer: list[Row]) -> bool:
        if self._count > _MAX_SUMMED_ROWS:
            return False
        matches = [
            math.isclose(own, self._sums[n] - _sum(each[n] for _, each in footer), abs_tol=0.005)
            for n, cell in enumerate(cells)
            if (own := _sum([cell]))
        ]
        # An id may be the sum of those before it, as 3 is.
        return bool(matches) and all(matches) and kind_of(cells[0]) != "number"


def _sum(cells: Iterable[str]) -> float:
    total = 0.0
    for cell in cells:
        try:
            total += float(cell.replace(",", "."))
        except ValueError:
            continue
    return total

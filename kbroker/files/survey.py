"""Checks every row of a file, and notes what each column holds."""

from collections.abc import Iterable
from typing import TypedDict

from kbroker.files.body import read_batches
from kbroker.files.cell_kinds import kind_of
from kbroker.files.footer import FooterCheck
from kbroker.files.layout import Layout
from kbroker.files.numbers import PATTERNS, TWO_READINGS
from kbroker.files.options import CsvOptions


class ColumnSurvey(TypedDict):
    has_values: bool
    marks: list[str | None]  # The keys of `numbers.PATTERNS` under which every value is a number.
    non_number: tuple[int, str] | None  # The value that makes text of what looks like numbers.
    two_readings: tuple[int, str] | None  # The first value such as 1.234, with its line.
    has_decimal_point: bool  # A value such as 1.5, whose point cannot mark thousands.
    has_decimal_comma: bool  # A value such as 1,5 or 1.234,50.


class Survey(TypedDict):
    rows: int
    columns: dict[str, ColumnSurvey]
    warning: str | None


def survey_file(layout: Layout, options: CsvOptions, chunks: Iterable[bytes]) -> Survey:
    columns = {
        name: ColumnSurvey(
            has_values=False,
            marks=list(PATTERNS),
            non_number=None,
            two_readings=None,
            has_decimal_point=False,
            has_decimal_comma=False,
        )
        for name in layout.columns
    }
    count, footer = 0, FooterCheck(layout, options.null)
    for batch in read_batches(layout, options, chunks):
        count += len(batch)
        footer.add(batch)
        lines, rows = zip(*batch, strict=True)
        for column, cells in zip(columns.values(), zip(*rows, strict=True), strict=True):
            _add(column, lines, cells, options)
    warning = footer.finish() if options.skip_footer is None else None
    return {"rows": count, "columns": columns, "warning": warning}


def _add(
    column: ColumnSurvey, lines: tuple[int, ...], cells: tuple[str, ...], options: CsvOptions
) -> None:
    values = set(cells) - {"", options.null or ""}
    is_number = PATTERNS[options.decimal_mark].fullmatch
    if options.decimal_mark in column["marks"] and not all(map(is_number, values)):
        numeric = sum(kind_of(each) == "number" for each in values)
        if column["has_values"] or 2 * numeric >= len(values):
            others = (each for each in zip(lines, cells, strict=True) if each[1] in values)
            column["non_number"] = next((n, cell[:40]) for n, cell in others if not is_number(cell))
    column["has_values"] |= bool(values)
    is_plain, has_comma = PATTERNS[None].fullmatch, PATTERNS[","].fullmatch
    column["marks"] = [
        mark for mark in column["marks"] if all(map(PATTERNS[mark].fullmatch, values))
    ]
    with_point = {value.strip() for value in values if "." in value}
    twofold = set(filter(TWO_READINGS.fullmatch, with_point))
    if twofold and not column["two_readings"]:
        placed = zip(lines, map(str.strip, cells), strict=True)
        column["two_readings"] = next(each for each in placed if each[1] in twofold)
    column["has_decimal_point"] |= any(map(is_plain, with_point - twofold))
    column["has_decimal_comma"] |= any(has_comma(value) for value in values if "," in value)

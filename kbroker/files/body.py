"""The rows of a file that become records."""

from collections import deque
from collections.abc import Iterable, Iterator

from kbroker.files.errors import FileError, shown
from kbroker.files.layout import Layout
from kbroker.files.options import CsvOptions
from kbroker.files.rows import Row, read_lines, read_rows

_BATCH_ROWS = 2000
_BATCH_CHARS = 1024 * 1024
_MAX_FOOTER_ROWS = 20


def read_batches(
    layout: Layout, options: CsvOptions, chunks: Iterable[bytes]
) -> Iterator[list[Row]]:
    """Each row has a cell for each column."""
    lines = read_lines(layout.name, chunks, layout.encoding)
    rows = read_rows(layout.name, lines, layout.dialect, layout.first_line - 1)
    if layout.header is not None:
        next(rows, None)
    if options.skip_footer:
        rows = _without_last(rows, options.skip_footer)
    width, batch, chars = len(layout.columns), list[Row](), 0
    header = layout.header if width > 1 else None
    for row in rows:
        line, cells = row
        if len(cells) != width:
            raise _ragged(layout, options, row, rows)
        if cells == header:
            raise FileError(
                f"{layout.name}, line {line}, repeats the header: remove that line, or give "
                "--no-header if both are records"
            )
        batch.append(row)
        chars += len("".join(cells)) + width
        if len(batch) == _BATCH_ROWS or chars > _BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch


def _without_last(rows: Iterator[Row], count: int) -> Iterator[Row]:
    held: deque[Row] = deque()
    for row in rows:
        held.append(row)
        if len(held) > count:
            yield held.popleft()


def _ragged(layout: Layout, options: CsvOptions, row: Row, later: Iterator[Row]) -> FileError:
    (line, cells), width = row, len(layout.columns)
    advice = "correct it, and quote fields that hold the delimiter or a quote"
    widths = [len(each) for _, (_, each) in zip(range(_MAX_FOOTER_ROWS), later, strict=False)]
    if len(widths) < _MAX_FOOTER_ROWS and width not in widths and len(cells) < width:
        count = (options.skip_footer or 0) + len(widths) + 1
        advice += f", or give --skip-footer {count} if it starts a footer"
    elif line <= layout.first_line + _MAX_FOOTER_ROWS:
        advice += ", or name the --delimiter, or the lines above the header with --skip-rows"
    owner = "first row" if layout.header is None else "header"
    return FileError(
        f"{layout.name}, line {line}, is a row without the {owner}'s {width} fields, "
        f"{shown(cells, layout.dialect.delimiter)}: {advice}"
    )

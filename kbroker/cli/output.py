"""Text for people and JSON for scripts. Control characters are escaped before they are printed."""

import argparse
import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from kbroker.system.printable import printable


def silence(stream: TextIO) -> None:
    """Discards output to a broken stream, which Python would retry at exit and complain about."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def print_note(text: str) -> None:
    print(f"kbroker: {printable(text)}", file=sys.stderr)


def print_json(content: object) -> None:
    print(json.dumps(content))


def report(options: argparse.Namespace, outcome: object, *lines: str) -> None:
    if options.json:
        print_json(outcome)
    else:
        print(*map(printable, lines), sep="\n")


def print_rows(
    options: argparse.Namespace, headings: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    if options.json:
        print_json([dict(zip(headings, row, strict=True)) for row in rows])
    else:
        print_table(headings, rows)


def print_objects(headings: Sequence[str], objects: Iterable[Mapping[str, Any]]) -> None:
    def cell(heading: str, value: Any) -> object:
        return Size(value) if heading == "bytes" and value is not None else value

    print_table(headings, ([cell(h, each[h]) for h in headings] for each in objects))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers are aligned to the right."""
    rows = list(rows)
    texts = [
        [heading.upper().replace("_", " ") for heading in headings],
        *([_cell(v) for v in row] for row in rows),
    ]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    to_right = [any(_is_number(row[n]) for row in rows) for n in range(len(headings))]
    for line in texts:
        cells = []
        for text, width, is_right in zip(line, widths, to_right, strict=True):
            padding = " " * (width - _width(text))
            cells.append(padding + text if is_right else text + padding)
        print("  ".join(cells).rstrip())


class Size(int):
    """Bytes, which a table shows in a fitting unit."""


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("ch") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def size_text(size: float) -> str:
    for unit in "B", "kB", "MB", "GB":
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _cell(value: object) -> str:
    if isinstance(value, Size):
        return size_text(value)
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, list):
        return ",".join(map(_cell, value)) or "-"
    return "-" if value is None or value == "" else printable(str(value))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(bool(unicodedata.combining(char)) for char in text)

"""Checks a set of CSV files whole, and then gives their records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from kbroker.files.column_types import FieldTypes, choose_columns
from kbroker.files.encoding import detected_encoding, gather_evidence, marked_encoding
from kbroker.files.errors import FileError
from kbroker.files.layout import HEAD_BYTES, Layout, find_layout
from kbroker.files.options import CsvOptions
from kbroker.files.records import RowRecord, read_records
from kbroker.files.survey import survey_file

T = TypeVar("T")
# Takes all of a file's bytes, in chunks.
Scan = Callable[[Iterable[bytes]], T]

_SHOWN_COLUMNS = 20


class Files(Protocol):
    """Files that can be read more than once, here or on other machines."""

    @property
    def names(self) -> Sequence[str]: ...

    def head(self, name: str, max_bytes: int) -> bytes: ...

    def scan(self, scans: Mapping[str, Scan[T]]) -> dict[str, T]:
        """Runs each function on the file of that name. Results are of built-in types."""


class CheckedFiles(NamedTuple):
    rows: int
    readers: dict[str, Scan[Iterator[list[RowRecord]]]]  # Empty files have none.


def check_files(
    files: Files,
    options: CsvOptions,
    note: Callable[[str], None],
    field_types: Callable[[Sequence[str]], FieldTypes] = lambda names: {},
) -> CheckedFiles:
    """Raises `FileError`. `note` is told what was inferred, and a schema gives `field_types`."""
    options.check()
    layouts = _layouts(files, options, note)
    if not layouts:
        after = " after the skipped rows" if options.skip_rows else ""
        raise FileError(f"{files.names[0]} is empty{after}: a CSV file needs at least one row")
    first, *others = layouts
    for other in others:
        if differing := set(first.columns) ^ set(other.columns):
            raise FileError(
                f"only one of {first.name} and {other.name} has the column {min(differing)!r}: "
                "load them apart"
            )
    check_key(options.key, first.columns)
    surveys = files.scan({each.name: partial(survey_file, each, options) for each in layouts})
    for warning in filter(None, (each["warning"] for each in surveys.values())):
        note(warning)
    surveyed = [(each, surveys[each.name]) for each in layouts]
    columns = choose_columns(surveyed, options, field_types(first.columns), note)
    return CheckedFiles(
        sum(each["rows"] for each in surveys.values()),
        {each.name: partial(read_records, each, options, columns) for each in layouts},
    )


def check_key(key: str | None, columns: Sequence[str]) -> None:
    if key is not None and key not in columns:
        shown = get_close_matches(key, columns) or columns[:_SHOWN_COLUMNS]
        raise FileError(f"there is no column {key!r}: choose one of {', '.join(map(repr, shown))}")


def _layouts(files: Files, options: CsvOptions, note: Callable[[str], None]) -> list[Layout]:
    heads = ((name, files.head(name, 4)) for name in files.names)
    marked = {name: marked_encoding(name, head, options.encoding) for name, head in heads if head}
    evidence = files.scan({name: gather_evidence for name in marked if marked[name] is None})
    layouts = []
    for name, encoding in marked.items():
        if encoding is None:
            encoding = detected_encoding(name, evidence[name])
            if encoding != "utf-8":
                note(f"{name} is not UTF-8, and is read as {encoding}; --encoding names another")
        if layout := find_layout(name, files.head(name, HEAD_BYTES), encoding, options, note):
            layouts.append(layout)
    return layouts

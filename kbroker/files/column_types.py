"""Decides which columns are numbers, from the surveys of all files or from a schema."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Literal, NamedTuple

from kbroker.files.errors import FileError
from kbroker.files.layout import Layout
from kbroker.files.options import CsvOptions
from kbroker.files.survey import Survey

# For each field of a schema, the JSON types that it takes, and "absent" if it may be left out.
FieldTypes = Mapping[str, Set[str]]
Surveyed = Sequence[tuple[Layout, Survey]]


class Column(NamedTuple):
    name: str
    # "declared" is for a field of a schema that takes only `types`.
    type: Literal["text", "number", "declared"]
    types: frozenset[str] = frozenset({"null"})


def choose_columns(
    files: Surveyed, options: CsvOptions, fields: FieldTypes, note: Callable[[str], None]
) -> list[Column]:
    columns = []
    for name in files[0][0].columns:
        found = [survey["columns"][name] for _, survey in files]
        has_values = any(each["has_values"] for each in found)
        # A delimiter at the end of each line makes a column without a name or a value.
        if not has_values and all(name in layout.unnamed for layout, _ in files):
            continue
        marks = set.intersection(*(set(each["marks"]) for each in found))
        types = frozenset(fields.get(name, ("string", "number", "null")))
        if "string" not in types:
            column = Column(name, "declared", types)
        elif "number" not in types or options.as_text:
            column = Column(name, "text", types)
        else:
            column = Column(name, "number" if options.decimal_mark in marks else "text", types)
            if column.type == "text" and (reason := _why_text(files, name, marks)):
                note(reason)
        if column.type != "text" and "number" in types and options.decimal_mark is None:
            _check_points(files, name)
        columns.append(column)
    return columns


def _why_text(files: Surveyed, name: str, marks: Set[str | None]) -> str | None:
    """For a column that looks like numbers."""
    flags = [f"--decimal-{'comma' if each == ',' else 'point'}" for each in marks if each]
    cure = f"; it would be numbers with {' or '.join(sorted(flags))}" if flags else ""
    for layout, survey in files:
        if found := survey["columns"][name]["non_number"]:
            line, value = found
            return f"{layout.name}, line {line}: {value!r} makes the column {name!r} text{cure}"
    return None


def _check_points(files: Surveyed, name: str) -> None:
    """Refuses 1.234 where the point may mark thousands."""
    everywhere = [column for _, survey in files for column in survey["columns"].values()]
    has_commas = any(each["has_decimal_comma"] for each in everywhere)
    for layout, survey in files:
        own, columns = survey["columns"][name], survey["columns"].values()
        if not own["two_readings"] or (own["has_decimal_point"] and not own["has_decimal_comma"]):
            continue
        # A column such as 1.234 and 1.234.567 is numbers only with the point between thousands.
        has_groups = any(each["marks"] == [","] for each in columns)
        has_points = any(each["has_decimal_point"] and None in each["marks"] for each in columns)
        if has_commas or has_groups or (layout.dialect.delimiter == ";" and not has_points):
            line, value = own["two_readings"]
            raise FileError(
                f"{layout.name}, line {line}, has {value} in the column {name!r}: give "
                f"--decimal-comma if that is {value.replace('.', '')}, --decimal-point if it is a "
                "fraction, or --as-text"
            )

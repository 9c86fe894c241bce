"""An incompatible difference between two schemas, and its message in Confluent's shape."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kbroker.schemas.json_schema.constraints import Constraint

Pair = tuple[Constraint, Constraint]
# Whether the second constraint, the reader's, accepts all that the first one does.
Fits = Callable[[Constraint, Constraint], bool]


class Difference(NamedTuple):
    error_type: str
    path: str = ""


class Nested(NamedTuple):
    """The differences of another pair of constraints, which lie under a path."""

    pair: Pair
    path: str = ""


Findings = Iterator[Difference | Nested]


def nested(fits: Fits, old: Constraint, new: Constraint, path: str) -> Findings:
    if not fits(old, new):
        yield Nested((old, new), path)


# The first entry with an ending of the error type describes it. Clients match these texts.
_DESCRIPTIONS = {
    ("_ADDED_TO_OPEN_CONTENT_MODEL",): (
        "The {reader} schema has an open content model and has a property or item at path "
        "'{path}' which is missing in the {writer} schema"
    ),
    ("_ADDED_TO_UNOPEN_CONTENT_MODEL",): (
        "The {reader} schema has an unopen content model and has a required property at path "
        "'{path}' which is missing in the {writer} schema"
    ),
    ("_REMOVED_FROM_CLOSED_CONTENT_MODEL",): (
        "The {reader} has a closed content model and is missing a property or item present at "
        "path '{path}' in the {writer} schema"
    ),
    ("_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",): (
        "A property or item is missing in the {reader} schema but present at path '{path}' in the "
        "{writer} schema and is not covered by its partially open content model"
    ),
    ("_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",): (
        "The {reader} schema has a property or item at path '{path}' which is missing in the "
        "{writer} schema and is not covered by its partially open content model"
    ),
    ("_ADDED", "_REMOVED"): (
        "The keyword at path '{path}' in the {reader} schema is not present in the {writer} schema"
    ),
    ("_INCREASED", "_EXPANDED"): (
        "The value at path '{path}' in the {reader} schema is more than its value in the {writer} "
        "schema"
    ),
    ("_DECREASED",): (
        "The value at path '{path}' in the {reader} schema is less than its value in the {writer} "
        "schema"
    ),
    ("SUM_TYPE_NARROWED", "ITEMS_NARROWED", "PROPERTIES_NARROWED", "ARRAY_NARROWED"): (
        "An array or combined type at path '{path}' has fewer elements in the {reader} schema "
        "than the {writer} schema"
    ),
    ("_EXTENDED",): (
        "An array or combined type at path '{path}' has more elements in the {reader} schema than "
        "the {writer} schema"
    ),
    ("TYPE_CHANGED", "TYPE_NARROWED", "SUBSCHEMAS_CHANGED", "ENUM_ARRAY_CHANGED"): (
        "A type at path '{path}' is different between the {reader} schema and the {writer} schema"
    ),
    ("_CHANGED",): (
        "The value at path '{path}' is different between the {reader} and {writer} schema"
    ),
    ("_OVERLAP",): (
        "A value of the {writer} schema may match more than one subschema of the oneOf at path "
        "'{path}' in the {reader} schema"
    ),
}


def message(difference: Difference, reader_name: str, writer_name: str) -> str:
    error_type = difference.error_type
    template = next(text for ends, text in _DESCRIPTIONS.items() if error_type.endswith(ends))
    path = f"#/{difference.path}"
    description = template.format(path=path, reader=reader_name, writer=writer_name)
    # The quotes do not pair up in Confluent's messages either.
    return f'{{errorType:"{error_type}", description:"{description}\'}}'

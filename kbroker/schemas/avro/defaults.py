"""The default values of fields, which a schema writes in a JSON form of its own."""

from collections.abc import Iterable
from typing import Any

from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.model import (
    INTEGER_RANGES,
    NO_DEFAULT,
    AvroType,
    Container,
    Enum,
    Field,
    Record,
    Union,
)
from kbroker.schemas.schema import InvalidSchemaError

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "int": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
    "bytes": (str,),
    "string": (str,),
    "fixed": (str,),
    "enum": (str,),
    "array": (list,),
    "map": (dict,),
    "record": (dict,),
}


class DefaultChecker:
    """Remembers its answers, since one default may rely on many others."""

    def __init__(self) -> None:
        self._answers: dict[tuple[AvroType, int], bool] = {}

    def has_valid_default(self, field: Field) -> bool:
        return self.fits(field.type, field.default)

    def fits(self, node: AvroType, value: Any) -> bool:
        """`value` is part of a parsed schema, so its identity lasts."""
        if isinstance(node, Union):
            return any(self.fits(branch, value) for branch in node.branches)
        if type(value) not in _JSON_TYPES[node.kind]:
            return False
        if isinstance(node, Container):
            items = value.values() if node.kind == "map" else value
            return all(self.fits(node.element, item) for item in items)
        if isinstance(node, Record):
            key = (node, id(value))
            if key not in self._answers:
                self._answers[key] = False  # A default that contains itself never ends.
                self._answers[key] = all(
                    self.fits(field.type, value.get(name, field.default))
                    for name, field in node.fields.items()
                )
            return self._answers[key]
        if isinstance(node, Enum):
            return value in node.symbols
        return node.kind not in INTEGER_RANGES or value in INTEGER_RANGES[node.kind]


def check_defaults(records: Iterable[Record]) -> None:
    checker = DefaultChecker()
    for record in records:
        for name, field in record.fields.items():
            if field.default is not NO_DEFAULT and not checker.has_valid_default(field):
                raise InvalidSchemaError(
                    f"Invalid default for field {name}: {excerpt(field.default)} "
                    f"is not a value of its type, {describe(field.type)}, in {record.name}"
                )


def describe(node: AvroType) -> str:
    if isinstance(node, Union):
        return "[" + ", ".join(branch.label for branch in node.branches) + "]"
    return node.label

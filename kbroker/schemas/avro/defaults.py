"""The default values of fields, which a schema writes in a JSON form of its own."""

from collections.abc import Iterable
from typing import Any

from avro.schema import EnumSchema, Field, RecordSchema, Schema, UnionSchema

from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.model import INTEGER_RANGES, Container, element, label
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
        self._answers: dict[tuple[int, int], bool] = {}

    def has_valid_default(self, field: Field) -> bool:
        return field.has_default and self.fits(field.type, field.default)

    def fits(self, node: Schema, value: Any) -> bool:
        """`value` is part of a parsed schema, so its identity lasts."""
        if isinstance(node, UnionSchema):
            return any(self.fits(branch, value) for branch in node.schemas)
        if type(value) not in _JSON_TYPES[node.type]:
            return False
        if isinstance(node, Container):
            items = value.values() if node.type == "map" else value
            return all(self.fits(element(node), item) for item in items)
        if isinstance(node, RecordSchema):
            key = (id(node), id(value))
            if key not in self._answers:
                self._answers[key] = False  # A default that contains itself never ends.
                self._answers[key] = all(
                    self.fits(field.type, value[field.name])
                    if field.name in value
                    else self.has_valid_default(field)
                    for field in node.fields
                )
            return self._answers[key]
        if isinstance(node, EnumSchema):
            return value in node.symbols
        return node.type not in INTEGER_RANGES or value in INTEGER_RANGES[node.type]


def check_defaults(records: Iterable[RecordSchema]) -> None:
    checker = DefaultChecker()
    for record in records:
        for field in record.fields:
            if field.has_default and not checker.has_valid_default(field):
                raise InvalidSchemaError(
                    f"Invalid default for field {field.name}: {excerpt(field.default)} "
                    f"is not a value of its type, {describe(field.type)}, in {record.fullname}"
                )


def describe(node: Schema) -> str:
    if isinstance(node, UnionSchema):
        return "[" + ", ".join(label(branch) for branch in node.schemas) + "]"
    return label(node)

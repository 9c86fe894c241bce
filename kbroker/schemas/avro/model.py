"""What the `avro` library's types do not tell about themselves.

The library compares and hashes a type by printing it, so tables are keyed by a type's `id`.
"""

import math
from typing import Any

from avro.schema import ArraySchema, Field, FixedSchema, MapSchema, NamedSchema, Schema

Container = ArraySchema | MapSchema
ELEMENT_KEYS = {"array": "items", "map": "values"}
INTEGER_RANGES = {"int": range(-(2**31), 2**31), "long": range(-(2**63), 2**63)}
# The one property that holds all others, logical types included. The library would otherwise add
# a scale to a decimal, and warn of the logical types that it lacks.
CUSTOM = "custom"

# The digits of a second that each logical type of time keeps.
FRACTION_DIGITS = {
    "time-millis": 3,
    "time-micros": 6,
    "timestamp-millis": 3,
    "timestamp-micros": 6,
    "timestamp-nanos": 9,
    "local-timestamp-millis": 3,
    "local-timestamp-micros": 6,
    "local-timestamp-nanos": 9,
}
_UNDERLYING_KINDS = dict.fromkeys(FRACTION_DIGITS, "long") | {
    "time-millis": "int",
    "date": "int",
    "uuid": "string",
    "big-decimal": "bytes",
}
_FIXED_SIZES = {"uuid": 16, "duration": 12}


def properties(node: Schema | Field) -> Any:
    return node.props.get(CUSTOM, {})


def aliases(node: Schema | Field) -> Any:
    """Those of a named type are full names."""
    return node.props["aliases"]


def element(node: Container) -> Any:
    return node.props[ELEMENT_KEYS[node.type]]


def label(node: Schema) -> str:
    """What tells a type from the other branches of a union."""
    return str(node.fullname) if isinstance(node, NamedSchema) else node.type


def logical_type(node: Schema) -> str | None:
    """Avro ignores a logical type that is unknown or does not suit the underlying type."""
    name = properties(node).get("logicalType")
    if not isinstance(name, str):
        return None
    if name == "decimal":
        is_valid = _is_decimal(node)
    elif isinstance(node, FixedSchema):
        is_valid = _FIXED_SIZES.get(name) == node.size
    else:
        is_valid = _UNDERLYING_KINDS.get(name) == node.type
    return name if is_valid else None


def precision_and_scale(node: Schema) -> tuple[int, int]:
    return properties(node).get("precision", 0), properties(node).get("scale", 0)


def _is_decimal(node: Schema) -> bool:
    precision, scale = precision_and_scale(node)
    if type(precision) is not int or type(scale) is not int:
        return False
    if isinstance(node, FixedSchema):
        max_precision = math.floor(math.log10(2) * (8 * node.size - 1))
    else:
        max_precision = INTEGER_RANGES["int"][-1] if node.type == "bytes" else 0
    return 0 < precision <= max_precision and 0 <= scale <= precision

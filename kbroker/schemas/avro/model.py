"""The types of a parsed schema. Each named type is one object, so a recursive type is a cycle."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

PRIMITIVES = frozenset({"null", "boolean", "int", "long", "float", "double", "bytes", "string"})
INTEGER_RANGES = {"int": range(-(2**31), 2**31), "long": range(-(2**63), 2**63)}
NO_DEFAULT: Any = object()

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


class Name(NamedTuple):
    namespace: str
    simple: str

    @classmethod
    def within(cls, namespace: str, name: str) -> "Name":
        own_namespace, dot, simple = name.rpartition(".")
        return cls(own_namespace if dot else namespace, simple)

    def __str__(self) -> str:
        return f"{self.namespace}.{self.simple}" if self.namespace else self.simple


@dataclass(eq=False, repr=False)
class AvroType:
    """A primitive type, and the base of the others."""

    kind: str
    properties: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def label(self) -> str:
        """What tells this type from the other branches of a union."""
        return self.kind

    @cached_property
    def logical_type(self) -> str | None:
        """Avro ignores a logical type that is unknown or does not suit the underlying type."""
        name = self.properties.get("logicalType")
        if not isinstance(name, str):
            return None
        if name == "decimal":
            is_valid = self._is_decimal()
        elif isinstance(self, Fixed):
            is_valid = _FIXED_SIZES.get(name) == self.size
        else:
            is_valid = _UNDERLYING_KINDS.get(name) == self.kind
        return name if is_valid else None

    @property
    def precision_and_scale(self) -> tuple[int, int]:
        return self.properties.get("precision", 0), self.properties.get("scale", 0)

    def _is_decimal(self) -> bool:
        precision, scale = self.precision_and_scale
        if type(precision) is not int or type(scale) is not int:
            return False
        if isinstance(self, Fixed):
            max_precision = math.floor(math.log10(2) * (8 * self.size - 1))
        else:
            max_precision = INTEGER_RANGES["int"][-1] if self.kind == "bytes" else 0
        return 0 < precision <= max_precision and 0 <= scale <= precision


@dataclass(eq=False, repr=False)
class Container(AvroType):
    """An array or a map."""

    element: AvroType

    @property
    def element_key(self) -> str:
        return "items" if self.kind == "array" else "values"


@dataclass(eq=False, repr=False)
class Union(AvroType):
    branches: list[AvroType]


@dataclass(eq=False, repr=False)
class Named(AvroType):
    name: Name
    doc: str | None = None
    aliases: list[Name] = field(default_factory=list)

    @property
    def label(self) -> str:
        return str(self.name)


@dataclass(eq=False, repr=False)
class Fixed(Named):
    size: int = 0


@dataclass(eq=False, repr=False)
class Enum(Named):
    symbols: list[str] = field(default_factory=list)
    default: str | None = None


@dataclass(eq=False, repr=False)
class Field:
    name: str
    type: AvroType
    doc: str | None
    default: Any
    order: str
    aliases: list[str]
    properties: dict[str, Any]


@dataclass(eq=False, repr=False)
class Record(Named):
    fields: dict[str, Field] = field(default_factory=dict)
    is_error: bool = False

"""Splits a subschema into constraints of one kind each, which is how Confluent compares them.

`{"type": "string", "enum": [...]}` is an `allOf` of a string and an enum, and a list of types is an
`anyOf`.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kbroker.schemas.json_schema.bundle import (
    COMBINERS,
    UNUSED_ADDITIONAL_ITEMS,
    Bundle,
    Subschema,
)
from kbroker.schemas.json_schema.values import equality_key

_KEYWORDS_BY_TYPE = {
    "array": {
        *("items", "prefixItems", "unevaluatedItems", UNUSED_ADDITIONAL_ITEMS),
        *("contains", "maxItems", "minItems", "uniqueItems"),
    },
    "object": {
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("required", "dependentRequired", "dependentSchemas"),
        *("maxProperties", "minProperties", "propertyNames"),
    },
    "number": {"maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf"},
    "string": {"maxLength", "minLength", "pattern"},
}


@dataclass(eq=False)
class Constraint:
    # A type other than "integer", a combiner, "const", "enum", "if", "not", "true" or "false".
    kind: str
    # The whole subschema, of which this constraint stands only for the keywords of its kind.
    keywords: dict[str, Any]
    owner: "Constraints"
    # A constraint without a declared type lets the values of every other type pass.
    declared_type: str | None = None
    parts: tuple["Constraint", ...] = ()

    def of(self, subschema: Subschema) -> "Constraint":
        return self.owner.of(subschema)

    def child(self, keyword: str) -> "Constraint":
        return self.of(self.keywords.get(keyword, True))

    def children(self, keyword: str) -> dict[str, "Constraint"]:
        return {name: self.of(member) for name, member in self.keywords.get(keyword, {}).items()}

    @cached_property
    def distinct_parts(self) -> list["Constraint"]:
        return list({part._identity: part for part in self.parts}.values())

    @cached_property
    def _identity(self) -> Hashable:
        # A list of types and an `anyOf` beside it differ only in whose keywords their parts have.
        implied = tuple(part.keywords is self.keywords for part in self.parts)
        return self.kind, self.declared_type, implied, equality_key(self.keywords)

    @cached_property
    def text_without_references(self) -> str:
        """The numbers of a bundle's definitions differ between two versions of a schema."""
        return self.kind + re.sub(r"#/\$defs/\d+", "", repr(self.keywords))

    @cached_property
    def permitted_values(self) -> dict[Hashable, Any]:
        """The values of an enum or a const, by their equality keys."""
        values = self.keywords["enum"] if self.kind == "enum" else [self.keywords["const"]]
        return {equality_key(value): value for value in values}


class Constraints:
    """A bundle's constraints. Each subschema has one, however many references lead to it."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._by_subschema: dict[int, Constraint] = {}

    def of(self, subschema: Subschema) -> Constraint:
        if id(subschema) not in self._by_subschema:
            self._by_subschema[id(subschema)] = self._split(subschema)
        return self._by_subschema[id(subschema)]

    def has_default(self, subschema: Subschema) -> bool:
        while isinstance(subschema, dict) and "default" not in subschema and "$ref" in subschema:
            subschema = self.bundle.target(subschema["$ref"])
        return isinstance(subschema, dict) and "default" in subschema

    def _split(self, schema: Subschema) -> Constraint:
        if isinstance(schema, bool):
            return Constraint("true" if schema else "false", {}, self)
        parts = [
            Constraint(kind, schema, self)
            for kind in ("enum", "const", "not", "if")
            if kind in schema
        ]
        parts += [
            self._combine(combiner, schema, [self.of(part) for part in schema[combiner]])
            for combiner in COMBINERS
            if combiner in schema
        ]
        parts += self._by_type(schema)
        if "$ref" in schema:
            parts.append(self.of(self.bundle.target(schema["$ref"])))
        return parts[0] if len(parts) == 1 else self._combine("allOf", schema, parts)

    def _by_type(self, schema: dict[str, Any]) -> list[Constraint]:
        declared = schema.get("type")
        if declared is None:
            return [
                Constraint(kind, schema, self)
                for kind, keywords in _KEYWORDS_BY_TYPE.items()
                if not keywords.isdisjoint(schema)
            ]
        typed = [
            Constraint("number" if name == "integer" else name, schema, self, name)
            for name in ([declared] if isinstance(declared, str) else declared)
        ]
        return typed if isinstance(declared, str) else [self._combine("anyOf", schema, typed)]

    def _combine(
        self, combiner: str, schema: dict[str, Any], parts: list[Constraint]
    ) -> Constraint:
        if not parts:
            return self.of(combiner == "allOf")
        return Constraint(combiner, schema, self, parts=tuple(parts))

"""Writes a schema as Java's `Schema.toString` does, with or without Confluent's normalisation."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kbroker.schemas.avro import json_text
from kbroker.schemas.avro.json_values import nearest_float
from kbroker.schemas.avro.model import (
    NO_DEFAULT,
    PRIMITIVES,
    AvroType,
    Container,
    Enum,
    Field,
    Fixed,
    Name,
    Named,
    Record,
    Union,
)

_KEYWORDS = PRIMITIVES | {"record", "enum", "array", "map", "union", "fixed"}


def print_type(root: AvroType, referenced: Iterable[Name] = (), *, normalize: bool = False) -> str:
    """The types in `referenced` are written as names. Any other is defined at its first use."""
    return json_text.dump(_Printer(set(referenced), normalize).document(root, ""))


class _Printer:
    def __init__(self, defined: set[Name], normalize: bool) -> None:
        self._defined = defined
        self._normalize = normalize

    def document(self, node: AvroType, namespace: str) -> Any:
        if isinstance(node, Union):
            return [self.document(branch, namespace) for branch in node.branches]
        if isinstance(node, Container):
            element = self.document(node.element, namespace)
            return {"type": node.kind, node.element_key: element, **self._properties(node)}
        if not isinstance(node, Named):
            return {"type": node.kind, **self._properties(node)} if node.properties else node.kind
        if node.name in self._defined:
            return _relative(node.name, namespace)
        self._defined.add(node.name)
        return self._definition(node, namespace)

    def _definition(self, node: Named, namespace: str) -> dict[str, Any]:
        members: dict[str, Any] = {"type": node.kind, "name": node.name.simple}
        if node.name.namespace != namespace:
            members["namespace"] = namespace = node.name.namespace
        if node.doc or (node.doc is not None and not self._normalize):
            members["doc"] = node.doc
        if isinstance(node, Record):
            if node.is_error and not self._normalize:
                members["type"] = "error"
            members["fields"] = [self._field(field, namespace) for field in node.fields.values()]
        elif isinstance(node, Enum):
            members["symbols"] = node.symbols
            if node.default is not None:
                members["default"] = node.default
        elif isinstance(node, Fixed):
            members["size"] = node.size
        members |= self._properties(node)
        if node.aliases:
            aliases = sorted(node.aliases, key=str) if self._normalize else node.aliases
            members["aliases"] = [_alias(alias, namespace) for alias in aliases]
        return members

    def _field(self, field: Field, namespace: str) -> dict[str, Any]:
        members = {"name": field.name, "type": self.document(field.type, namespace)}
        if field.doc is not None:
            members["doc"] = field.doc
        if field.default is not NO_DEFAULT:
            members["default"] = (
                _normalized_default(field.type, field.default) if self._normalize else field.default
            )
        if field.order != "ascending":
            members["order"] = field.order
        if field.aliases:
            members["aliases"] = sorted(field.aliases) if self._normalize else field.aliases
        members |= _sorted_keys(field.properties) if self._normalize else field.properties
        return members

    def _properties(self, node: AvroType) -> dict[str, Any]:
        if not self._normalize:
            return node.properties
        first = ["logicalType"] if node.logical_type else []
        if node.logical_type == "decimal":
            first += ["precision", "scale"] if node.properties.get("scale") else ["precision"]
        return {**dict.fromkeys(first), **_sorted_keys(node.properties)}


def _relative(name: Name, namespace: str) -> str:
    return (
        name.simple if name.namespace == namespace and name.simple not in _KEYWORDS else str(name)
    )


def _alias(alias: Name, namespace: str) -> str:
    # Without its dot, an alias that has no namespace would be read as one of this namespace.
    return f".{alias}" if namespace and not alias.namespace else _relative(alias, namespace)


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value)}
    return [_sorted_keys(item) for item in value] if isinstance(value, list) else value


def _normalized_default(node: AvroType, value: Any) -> Any:
    """Keys are sorted, and a number takes the form of its type."""
    if isinstance(node, Union) and node.branches:
        return _normalized_default(node.branches[0], value)
    if node.kind in ("float", "double") and type(value) in (int, float):
        with suppress(OverflowError):
            return nearest_float(value) if node.kind == "float" else float(value)
    if isinstance(node, Container) and isinstance(value, list):
        return [_normalized_default(node.element, item) for item in value]
    if isinstance(node, Container) and isinstance(value, dict):
        return {key: _normalized_default(node.element, value[key]) for key in sorted(value)}
    if isinstance(node, Record) and isinstance(value, dict):
        return _sorted_keys(value) | {
            name: _normalized_default(field.type, value[name])
            for name, field in node.fields.items()
            if name in value
        }
    return _sorted_keys(value)

"""Writes a schema as Java's `Schema.toString` does, with or without Confluent's normalisation."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from avro.constants import PRIMITIVE_TYPES
from avro.schema import (
    EnumSchema,
    Field,
    FixedSchema,
    NamedSchema,
    RecordSchema,
    Schema,
    UnionSchema,
)

from kbroker.schemas.avro import json_text
from kbroker.schemas.avro.json_values import nearest_float
from kbroker.schemas.avro.model import (
    ELEMENT_KEYS,
    Container,
    aliases,
    element,
    logical_type,
    properties,
)

_KEYWORDS = {*PRIMITIVE_TYPES, "record", "enum", "array", "map", "union", "fixed"}


def print_type(root: Schema, referenced: Iterable[str] = (), *, normalize: bool = False) -> str:
    """The types in `referenced` are written as names. Any other is defined at its first use."""
    return json_text.dump(_Printer(set(referenced), normalize).document(root, ""))


class _Printer:
    def __init__(self, defined: set[str], normalize: bool) -> None:
        self._defined = defined
        self._normalize = normalize

    def document(self, node: Schema, namespace: str) -> Any:
        if isinstance(node, UnionSchema):
            return [self.document(branch, namespace) for branch in node.schemas]
        if isinstance(node, Container):
            inner = self.document(element(node), namespace)
            return {"type": node.type, ELEMENT_KEYS[node.type]: inner, **self._properties(node)}
        if not isinstance(node, NamedSchema):
            return {"type": node.type, **self._properties(node)} if properties(node) else node.type
        if node.fullname in self._defined:
            return _relative(node.fullname, namespace)
        self._defined.add(node.fullname)
        return self._definition(node, namespace)

    def _definition(self, node: NamedSchema, namespace: str) -> dict[str, Any]:
        members: dict[str, Any] = {"type": node.type, "name": node.name}
        if (node.namespace or "") != namespace:
            members["namespace"] = namespace = node.namespace or ""
        doc = node.props["doc"]
        if doc or (doc is not None and not self._normalize):
            members["doc"] = doc
        if isinstance(node, RecordSchema):
            if node.props["is_error"] and not self._normalize:
                members["type"] = "error"
            members["fields"] = [self._field(field, namespace) for field in node.fields]
        elif isinstance(node, EnumSchema):
            members["symbols"] = node.symbols
            if node.default is not None:
                members["default"] = node.default
        elif isinstance(node, FixedSchema):
            members["size"] = node.size
        members |= self._properties(node)
        if aliases(node):
            names = sorted(aliases(node)) if self._normalize else aliases(node)
            members["aliases"] = [_alias(alias, namespace) for alias in names]
        return members

    def _field(self, field: Field, namespace: str) -> dict[str, Any]:
        members = {"name": field.name, "type": self.document(field.type, namespace)}
        if field.doc is not None:
            members["doc"] = field.doc
        if field.has_default:
            members["default"] = (
                _normalized_default(field.type, field.default) if self._normalize else field.default
            )
        if field.order != "ascending":
            members["order"] = field.order
        if aliases(field):
            members["aliases"] = sorted(aliases(field)) if self._normalize else aliases(field)
        members |= _sorted_keys(properties(field)) if self._normalize else properties(field)
        return members

    def _properties(self, node: Schema) -> Any:
        if not self._normalize:
            return properties(node)
        first = ["logicalType"] if logical_type(node) else []
        if logical_type(node) == "decimal":
            first += ["precision", "scale"] if properties(node).get("scale") else ["precision"]
        return {**dict.fromkeys(first), **_sorted_keys(properties(node))}


def _relative(name: str, namespace: str) -> str:
    own_namespace, _, simple = name.rpartition(".")
    return simple if own_namespace == namespace and simple not in _KEYWORDS else name


def _alias(alias: str, namespace: str) -> str:
    # Without its dot, an alias that has no namespace would be read as one of this namespace.
    return f".{alias}" if namespace and "." not in alias else _relative(alias, namespace)


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value)}
    return [_sorted_keys(item) for item in value] if isinstance(value, list) else value


def _normalized_default(node: Schema, value: Any) -> Any:
    """Keys are sorted, and a number takes the form of its type."""
    if isinstance(node, UnionSchema) and node.schemas:
        return _normalized_default(node.schemas[0], value)
    if node.type in ("float", "double") and type(value) in (int, float):
        with suppress(OverflowError):
            return nearest_float(value) if node.type == "float" else float(value)
    if isinstance(node, Container) and isinstance(value, list):
        return [_normalized_default(element(node), item) for item in value]
    if isinstance(node, Container) and isinstance(value, dict):
        return {key: _normalized_default(element(node), value[key]) for key in sorted(value)}
    if isinstance(node, RecordSchema) and isinstance(value, dict):
        return _sorted_keys(value) | {
            field.name: _normalized_default(field.type, value[field.name])
            for field in node.fields
            if field.name in value
        }
    return _sorted_keys(value)

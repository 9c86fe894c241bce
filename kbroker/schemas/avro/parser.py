"""Turns a schema's JSON into types, and refuses what Avro's Java library refuses."""

import re
from typing import Any

from kbroker.schemas.avro import json_text
from kbroker.schemas.avro.defaults import check_defaults
from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.model import (
    INTEGER_RANGES,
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
from kbroker.schemas.schema import InvalidSchemaError

MAX_TYPE_DEPTH = 200

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FIELD_KEYS = frozenset({"name", "type", "doc", "aliases", "default", "order"})
_TYPE_KEYS = frozenset(
    {"name", "type", "doc", "aliases", "namespace", "fields", "items", "values", "size", "symbols"}
)
_UNRESOLVED = "unresolved"


def parse_type(text: str, names: dict[Name, Named], *, is_new: bool) -> AvroType:
    """The schema may use the types in `names`, and adds those that it defines."""
    return _Parser(names, is_new).parse(json_text.load(text, refuse_duplicate_keys=is_new))


class _Parser:
    def __init__(self, names: dict[Name, Named], is_new: bool) -> None:
        self._names = names
        self._is_new = is_new
        self._parsed: list[AvroType] = []
        self._redefined: list[Named] = []

    def parse(self, document: Any) -> AvroType:
        root = self._resolved(self._type(document, "", 0))
        for parsed in self._parsed:
            self._link(parsed)
        for again in self._redefined:
            if _outline(again) != _outline(self._names[again.name]):
                raise InvalidSchemaError(f"Can't redefine: {again.name}")
        if self._is_new:
            check_defaults(parsed for parsed in self._parsed if isinstance(parsed, Record))
        return root

    def _type(self, node: Any, namespace: str, depth: int) -> AvroType:
        if depth > MAX_TYPE_DEPTH:
            raise InvalidSchemaError(
                f"The schema is nested too deeply: the limit is {MAX_TYPE_DEPTH} levels"
            )
        if isinstance(node, str):
            return self._by_name(node, namespace)
        if isinstance(node, list):
            union = Union("union", [self._type(branch, namespace, depth + 1) for branch in node])
            self._parsed.append(union)
            return union
        if not isinstance(node, dict):
            raise InvalidSchemaError(f"A type is a name, an object or a list, not {excerpt(node)}")
        kind = _required(node, "type", str, "No type")
        if kind in PRIMITIVES:
            return AvroType(kind, properties=_properties(node, _TYPE_KEYS))
        if kind in ("array", "map"):
            key = "items" if kind == "array" else "values"
            inner = _required(node, key, object, f"{kind.title()} has no {key} type")
            element = self._type(inner, namespace, depth + 1)
            container = Container(kind, element, properties=_properties(node, _TYPE_KEYS))
            self._parsed.append(container)
            return container
        if kind in ("record", "error"):
            return self._record(node, namespace, depth)
        if kind == "enum":
            return self._enum(node, namespace)
        if kind == "fixed":
            size = node.get("size")
            if type(size) is not int or size < 0 or size not in INTEGER_RANGES["int"]:
                raise InvalidSchemaError(f"Invalid or no size: {excerpt(node)}")
            return self._define(Fixed(kind, self._name(node, namespace), size=size), node)
        return self._by_name(kind, namespace)

    def _by_name(self, text: str, namespace: str) -> AvroType:
        if text in PRIMITIVES:
            return AvroType(text)
        name = Name.within(namespace, text)
        known = self._names.get(name) or self._names.get(Name.within("", text))
        # The definition may still follow.
        return known or Named(_UNRESOLVED, name)

    def _record(self, node: dict[str, Any], namespace: str, depth: int) -> Named:
        record = Record("record", self._name(node, namespace), is_error=node["type"] == "error")
        defined = self._define(record, node)
        for member in _required(node, "fields", list, "Record has no fields"):
            name = self._checked(_required(member, "name", str, "No field name"))
            if name in record.fields:
                raise InvalidSchemaError(f"Duplicate field {name} in record {record.name}")
            inner = _required(member, "type", object, "No field type")
            field_type = self._type(inner, record.name.namespace, depth + 1)
            record.fields[name] = _field(name, field_type, member)
        self._parsed.append(record)
        return defined

    def _enum(self, node: dict[str, Any], namespace: str) -> Named:
        symbols = _required(node, "symbols", list, "Enum has no symbols")
        enum = Enum("enum", self._name(node, namespace), symbols=symbols)
        seen = set()
        for symbol in symbols:
            if self._checked(symbol) in seen:
                raise InvalidSchemaError(f"Duplicate enum symbol: {symbol}")
            seen.add(symbol)
        enum.default = _optional_text(node, "default")
        if enum.default is not None and enum.default not in seen:
            raise InvalidSchemaError(
                f"The default {excerpt(enum.default)} is not a symbol of the enum {enum.name}"
            )
        return self._define(enum, node, _TYPE_KEYS | {"default"})

    def _name(self, node: dict[str, Any], namespace: str) -> Name:
        own_namespace = _optional_text(node, "namespace")
        text = _required(node, "name", str, "No name in schema")
        name = Name.within(namespace if own_namespace is None else own_namespace, text)
        for part in str(name).split("."):
            self._checked(part)
        if str(name) in PRIMITIVES:
            raise InvalidSchemaError(f"Schemas may not be named after primitives: {name}")
        return name

    def _checked(self, name: Any) -> str:
        if not isinstance(name, str) or (self._is_new and not _NAME.fullmatch(name)):
            raise InvalidSchemaError(
                f"Illegal name {excerpt(name)}: a name has only ASCII letters, digits and "
                "underscores, and does not start with a digit"
            )
        return name

    def _define(
        self, named: Named, node: dict[str, Any], reserved: frozenset[str] = _TYPE_KEYS
    ) -> Named:
        named.doc = _optional_text(node, "doc")
        named.properties = _properties(node, reserved)
        aliases = (Name.within(named.name.namespace, alias) for alias in _aliases(node))
        named.aliases = list(dict.fromkeys(aliases))
        for alias in named.aliases:
            self._checked(alias.simple)
        first = self._names.setdefault(named.name, named)
        if first is not named:
            self._redefined.append(named)
        return first

    def _link(self, parsed: AvroType) -> None:
        if isinstance(parsed, Container):
            parsed.element = self._resolved(parsed.element)
        elif isinstance(parsed, Record):
            for field in parsed.fields.values():
                field.type = self._resolved(field.type)
        elif isinstance(parsed, Union):
            parsed.branches = [self._resolved(branch) for branch in parsed.branches]
            _check_branches(parsed)

    def _resolved(self, used: AvroType) -> AvroType:
        if not isinstance(used, Named) or used.kind != _UNRESOLVED:
            return used
        if used.name not in self._names:
            raise InvalidSchemaError(f"Undefined schema: {used.name}")
        return self._names[used.name]


def _field(name: str, field_type: AvroType, node: dict[str, Any]) -> Field:
    order = str(node.get("order", "ascending")).lower()
    if order not in ("ascending", "descending", "ignore"):
        raise InvalidSchemaError(f"Invalid order for field {name}: {excerpt(node['order'])}")
    default = node.get("default", NO_DEFAULT)
    if field_type.kind in ("float", "double") and isinstance(default, str):
        try:
            default = float(default)
        except ValueError:
            raise InvalidSchemaError(
                f"Invalid default for field {name}: {excerpt(default)} is not a number"
            ) from None
    doc, properties = _optional_text(node, "doc"), _properties(node, _FIELD_KEYS)
    return Field(name, field_type, doc, default, order, _aliases(node), properties)


def _check_branches(union: Union) -> None:
    labels = set()
    for branch in union.branches:
        if isinstance(branch, Union):
            raise InvalidSchemaError("Nested union: a union cannot be a branch of another")
        if branch.label in labels:
            raise InvalidSchemaError(f"Duplicate in union:{branch.label}")
        labels.add(branch.label)


def _outline(node: AvroType) -> object:
    """What two definitions of one name must agree on."""
    details: object = None
    if isinstance(node, Record):
        details = [(name, _use(field.type), field.default) for name, field in node.fields.items()]
    elif isinstance(node, Enum):
        details = node.symbols
    elif isinstance(node, Fixed):
        details = node.size
    elif isinstance(node, Container):
        details = _use(node.element)
    elif isinstance(node, Union):
        details = [_use(branch) for branch in node.branches]
    return node.kind, node.properties, details


def _use(node: AvroType) -> object:
    return node.name if isinstance(node, Named) else _outline(node)


def _required(node: Any, key: str, expected: type, complaint: str) -> Any:
    if not isinstance(node, dict) or key not in node or not isinstance(node[key], expected):
        raise InvalidSchemaError(f"{complaint}: {excerpt(node)}")
    return node[key]


def _optional_text(node: dict[str, Any], key: str) -> str | None:
    value = node.get(key)
    return value if isinstance(value, str) else None


def _aliases(node: dict[str, Any]) -> list[str]:
    aliases = node.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise InvalidSchemaError(f"The aliases are not a list of strings: {excerpt(aliases)}")
    return list(dict.fromkeys(aliases))


def _properties(node: dict[str, Any], reserved: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in reserved}

"""Has the `avro` library parse a schema that was written for Avro's Java library.

Only Java allows a name before its definition, a definition twice, and a type without a namespace
inside one that has one. So the library gets each definition by itself, and every name in full.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from avro.constants import NAMED_TYPES, PRIMITIVE_TYPES
from avro.errors import AvroException
from avro.name import Names
from avro.schema import SCHEMA_RESERVED_PROPS, Schema, get_other_props, make_avsc_object

from kbroker.schemas.avro import json_text
from kbroker.schemas.avro.defaults import check_defaults
from kbroker.schemas.avro.json_text import excerpt
from kbroker.schemas.avro.model import CUSTOM, ELEMENT_KEYS, INTEGER_RANGES
from kbroker.schemas.schema import InvalidSchemaError

MAX_TYPE_DEPTH = 128  # Each level of records takes several of Python's 1,000 frames.

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FIELD_KEYS = ("name", "type", "doc", "aliases", "default", "order")
_TYPE_KEYS = (*SCHEMA_RESERVED_PROPS, "aliases")


class Parser(Names):
    """A schema may use the named types of those that were parsed before it."""

    def __init__(self) -> None:
        super().__init__(validate_names=False)
        self._definitions: dict[str, dict[str, Any]] = {}

    def parse(self, text: str, *, is_new: bool) -> Schema:
        self._is_new = is_new
        self._found: list[dict[str, Any]] = []
        root = self._prepare(json_text.load(text, refuse_duplicate_keys=is_new), "", 0)
        for found in self._found:
            if _outline(found) != _outline(self._definitions[found["name"]]):
                raise InvalidSchemaError(f"Can't redefine: {found['name']}")
        unrelated = sys.exception()
        try:
            defined = [self.get_name(found["name"]) for found in self._found]
            parsed = self.get_name(root) if self.has_name(root) else make_avsc_object(root, self)
        except AvroException as error:
            # The library wraps any error once for each level, quoting all of that level.
            cause: BaseException = error
            while cause.__context__ and cause.__context__ is not unrelated:
                cause = cause.__context__
            if isinstance(cause, AvroException):
                cause = InvalidSchemaError(str(cause)[:300])
            raise cause from None
        if is_new:
            check_defaults(named for named in defined if named.type == "record")
        return parsed

    def has_name(self, name_attr: object, space_attr: str | None = None) -> bool:
        return isinstance(name_attr, str) and name_attr not in PRIMITIVE_TYPES

    def get_name(self, name_attr: str, space_attr: str | None = None) -> Any:
        if name_attr not in self._definitions:
            raise InvalidSchemaError(f"Undefined schema: {name_attr}")
        if name_attr not in self.names:
            self.default_namespace = None
            definition = self._definitions[name_attr]
            named: Any = make_avsc_object(
                definition | {"fields": []}, self, validate_enum_symbols=False, validate_names=False
            )
            named.set_prop("doc", definition["doc"])  # The library drops that of a fixed.
            # One at a time, since the library's search for duplicates takes quadratic time.
            for field in definition.get("fields", []):
                named.fields.extend(named.make_field_objects([field], self))
        return self.names[name_attr]

    def _prepare(self, node: Any, namespace: str, depth: int) -> Any:
        if depth > MAX_TYPE_DEPTH:
            raise InvalidSchemaError(
                f"The schema is nested too deeply: the limit is {MAX_TYPE_DEPTH} levels"
            )
        if isinstance(node, list):
            branches = [self._prepare(branch, namespace, depth + 1) for branch in node]
            # The library checks the branches that have no name.
            _check_unique(filter(self.has_name, branches), "Duplicate in union:")
            return branches
        if not isinstance(node, str | dict):
            raise InvalidSchemaError(f"A type is a name, an object or a list, not {excerpt(node)}")
        kind = node if isinstance(node, str) else _required(node, "type", str, "No type")
        if isinstance(node, dict):
            if kind in NAMED_TYPES:
                return self._define(node, namespace, depth)
            prepared = {"type": kind, CUSTOM: get_other_props(node, _TYPE_KEYS)}
            if key := ELEMENT_KEYS.get(kind):
                inner = _required(node, key, object, f"{kind.title()} has no {key} type")
                return prepared | {key: self._prepare(inner, namespace, depth + 1)}
            if kind in PRIMITIVE_TYPES and prepared[CUSTOM]:
                return prepared
        if kind in PRIMITIVE_TYPES:
            return kind
        meanings = _full_name(namespace, kind), _full_name("", kind)
        return next((name for name in meanings if name in self._definitions), meanings[0])

    def _define(self, node: dict[str, Any], namespace: str, depth: int) -> str:
        text = _required(node, "name", str, "No name in schema")
        name = _full_name(_text(node, "namespace", namespace), text)
        namespace, kind = name.rpartition(".")[0], node["type"]
        aliases = list(dict.fromkeys(_full_name(namespace, alias) for alias in _aliases(node)))
        self._check_names(*name.split("."), *(alias.rpartition(".")[2] for alias in aliases))
        definition = {"type": kind, "name": name, "doc": _text(node, "doc"), "aliases": aliases}
        reserved = (*_TYPE_KEYS, "default") if kind == "enum" else _TYPE_KEYS
        definition[CUSTOM] = get_other_props(node, reserved)
        self._definitions.setdefault(name, definition)
        if kind == "fixed":
            definition["size"] = size = node.get("size")
            if type(size) is not int or size not in INTEGER_RANGES["int"]:
                raise InvalidSchemaError(f"Invalid or no size: {excerpt(node)}")
        elif kind == "enum":
            definition["symbols"] = _required(node, "symbols", list, "Enum has no symbols")
            self._check_names(*node["symbols"])
            definition["default"] = default = _text(node, "default")
            if default not in (None, *node["symbols"]):
                raise InvalidSchemaError(
                    f"The default {excerpt(default)} is not a symbol of the enum {name}"
                )
        else:
            # The library's compatibility checker does not know an error as a record.
            definition |= {"type": "record", "is_error": kind == "error", "fields": []}
            for field in _required(node, "fields", list, "Record has no fields"):
                self._check_names(_required(field, "name", str, "No field name"))
                inner = _required(field, "type", object, "No field type")
                inner = self._prepare(inner, namespace, depth + 1)
                definition["fields"].append(_field(field, inner))
            _check_unique((field["name"] for field in node["fields"]), "Duplicate field ")
        self._found.append(definition)
        return name

    def _check_names(self, *names: object) -> None:
        """The library's own check passes over fields, aliases and a trailing line break."""
        for name in names:
            if not isinstance(name, str) or (self._is_new and not _NAME.fullmatch(name)):
                raise InvalidSchemaError(
                    f"Illegal name {excerpt(name)}: a name has only ASCII letters, digits and "
                    "underscores, and does not start with a digit"
                )


def _field(node: dict[str, Any], field_type: Any) -> dict[str, Any]:
    field = node | {"type": field_type, "doc": _text(node, "doc"), "aliases": _aliases(node)}
    field["order"] = str(node.get("order", "ascending")).lower()
    kind = field_type["type"] if isinstance(field_type, dict) else field_type
    if kind in ("float", "double") and _text(node, "default"):
        with suppress(ValueError):
            field["default"] = float(node["default"])
    known = {key: field[key] for key in _FIELD_KEYS if key in field}
    return known | {CUSTOM: get_other_props(node, _FIELD_KEYS)}


def _outline(definition: dict[str, Any]) -> object:
    """What two definitions of one name must agree on."""
    fields = [(f["name"], f["type"], f.get("default", ...)) for f in definition.get("fields", [])]
    return fields, [definition.get(key) for key in ("type", CUSTOM, "symbols", "size")]


def _check_unique(names: Iterable[str], complaint: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidSchemaError(complaint + name)


def _full_name(namespace: str, name: str) -> str:
    return (name if "." in name else f"{namespace}.{name}").removeprefix(".")


def _required(node: Any, key: str, expected: type, complaint: str) -> Any:
    if not isinstance(node, dict) or key not in node or not isinstance(node[key], expected):
        raise InvalidSchemaError(f"{complaint}: {excerpt(node)}")
    return node[key]


def _text(node: dict[str, Any], key: str, otherwise: str | None = None) -> Any:
    return node[key] if isinstance(node.get(key), str) else otherwise


def _aliases(node: dict[str, Any]) -> list[str]:
    aliases = node.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise InvalidSchemaError(f"The aliases are not a list of strings: {excerpt(aliases)}")
    return list(dict.fromkeys(aliases))

"""Checks a schema and joins it with its references into one schema of draft 2020-12.

Validation and comparison both read the bundle, so they agree on what each draft means. Like
Confluent, the check looks only at the keywords that constrain a value, and not at the meta-schema,
which many generated schemas break in harmless ways.
"""

import graphlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kbroker.schemas.json_schema import patterns
from kbroker.schemas.json_schema.documents import Document, Documents, Draft, Target
from kbroker.schemas.json_schema.values import is_integer, is_number
from kbroker.schemas.schema import InvalidSchemaError

Subschema = dict[str, Any] | bool
TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
COMBINERS = ("allOf", "anyOf", "oneOf")
MAX_SUBSCHEMAS = 200_000
# Draft 7's `additionalItems` beside no tuple constrains nothing, but Confluent compares it.
UNUSED_ADDITIONAL_ITEMS = "unusedAdditionalItems"
# They constrain nothing, but comparisons or a table's columns read them.
ANNOTATIONS = ("connect.parameters", "connect.type", "default", "description", "format", "title")

_REFERENCE_PREFIX = "#/$defs/"
_SCHEMA_KEYWORDS = (
    "additionalItems",
    "additionalProperties",
    "contains",
    "else",
    "if",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
)
_FIRST_DRAFTS = {
    **dict.fromkeys(("const", "contains", "propertyNames"), Draft.DRAFT_6),
    **dict.fromkeys(("if", "then", "else"), Draft.DRAFT_7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "prefixItems"), Draft.UNDECLARED),
    **dict.fromkeys(("maxContains", "minContains"), Draft.UNDECLARED),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), Draft.UNDECLARED),
    **dict.fromkeys(("$dynamicRef", "$recursiveRef"), Draft.DRAFT_2019_09),
}


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_type(value: Any) -> bool:
    return all(name in TYPES for name in (value if isinstance(value, list) else [value]))


_PLAIN_KEYWORDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **{
        limit + counted: ("an integer", is_integer)
        for limit in ("max", "min")
        for counted in ("Contains", "Items", "Length", "Properties")
    },
    **dict.fromkeys(("maximum", "minimum"), ("a number", is_number)),
    **dict.fromkeys(
        ("exclusiveMaximum", "exclusiveMinimum"),
        ("a number", lambda value: is_number(value) or isinstance(value, bool)),
    ),
    **dict.fromkeys(("const", *ANNOTATIONS), ("a value", lambda _: True)),
    "enum": ("an array", lambda value: isinstance(value, list)),
    "multipleOf": ("a number above 0", lambda value: is_number(value) and value > 0),
    "required": ("an array of strings", _is_names),
    "type": (f"one or more of {', '.join(TYPES)}", _is_type),
    "uniqueItems": ("a boolean", lambda value: isinstance(value, bool)),
}


class _Place(NamedTuple):
    document: Document
    path: str
    # For each dynamic anchor, the outermost document on the way here that declares it.
    dynamic_scope: tuple[tuple[str, Document], ...]

    def at(self, step: str | int) -> "_Place":
        return self._replace(path=f"{self.path}/{step}")

    def error(self, problem: str) -> InvalidSchemaError:
        return InvalidSchemaError(f"Invalid JSON Schema at {self.path:.300}: {problem:.300}")

    def expect(self, value: Any, kind: type, description: str) -> Any:
        if not isinstance(value, kind):
            raise self.error(f"expected {description}, found {value!r}")
        return value


class Bundle:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._keys: dict[object, str] = {}
        self._pending: deque[tuple[str, Any, _Place]] = deque()
        self._size = 0
        self._definitions: dict[str, Subschema] = {}
        root = Target(documents.root.contents, documents.root)
        self.root = {
            "$defs": self._definitions,
            **self._refer(root, _Place(root.document, "#", ())),
        }
        paths = {}
        while self._pending:
            key, contents, place = self._pending.popleft()
            self._definitions[key] = self._convert(contents, place)
            paths[key] = place.path
        self._refuse_endless_cycle(paths)

    def target(self, reference: str) -> Subschema:
        return self._definitions[reference.removeprefix(_REFERENCE_PREFIX)]

    def _refer(self, target: Target, place: _Place) -> dict[str, Any]:
        place = _enter(place, target.document)
        identity = (id(target.contents), place.dynamic_scope)
        if identity not in self._keys:
            self._keys[identity] = str(len(self._keys))
            self._pending.append((self._keys[identity], target.contents, place))
        return {"$ref": _REFERENCE_PREFIX + self._keys[identity]}

    def _convert(self, schema: Any, place: _Place) -> Subschema:
        self._size += 1
        if self._size > MAX_SUBSCHEMAS:
            raise InvalidSchemaError(f"The JSON Schema has more than {MAX_SUBSCHEMAS} subschemas")
        if isinstance(schema, bool):
            return schema
        place.expect(schema, dict, "an object or a boolean")
        place = _enter(place, self._documents.document_of(schema, place.document))
        draft = place.document.draft
        if "$ref" in schema and draft < Draft.DRAFT_2019_09:
            schema = {
                keyword: schema[keyword] for keyword in ("$ref", "default") if keyword in schema
            }
        converted: dict[str, Any] = {}
        references = []
        for keyword, value in schema.items():
            if draft < _FIRST_DRAFTS.get(keyword, draft):
                continue
            if keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
                references.append(self._resolve(keyword, value, place))
            else:
                self._convert_keyword(keyword, value, place.at(keyword), converted)
        if references:
            converted.update(references.pop())
        if references:
            converted["allOf"] = converted.get("allOf", []) + references
        _modernize(converted)
        return converted

    def _convert_keyword(
        self, keyword: str, value: Any, place: _Place, into: dict[str, Any]
    ) -> None:
        if keyword in _PLAIN_KEYWORDS:
            description, is_valid = _PLAIN_KEYWORDS[keyword]
            if not is_valid(value):
                raise place.error(f"expected {description}, found {value!r}")
            into[keyword] = value
        elif keyword in _SCHEMA_KEYWORDS or (keyword == "items" and not isinstance(value, list)):
            into[keyword] = self._convert(value, place)
        elif keyword in (*COMBINERS, "items", "prefixItems"):
            items = enumerate(place.expect(value, list, "an array"))
            into[keyword] = [self._convert(item, place.at(index)) for index, item in items]
        elif keyword == "pattern":
            into[keyword] = _pattern(value, place)
        elif keyword in ("properties", "patternProperties"):
            into[keyword] = {
                name if keyword == "properties" else _pattern(name, place): self._convert(
                    member, place.at(name)
                )
                for name, member in place.expect(value, dict, "an object").items()
            }
        elif keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, member in place.expect(value, dict, "an object").items():
                if keyword != "dependentSchemas" and _is_names(member):
                    into.setdefault("dependentRequired", {})[name] = member
                elif keyword == "dependentRequired":
                    raise place.at(name).error(f"expected an array of strings, found {member!r}")
                else:
                    dependent = self._convert(member, place.at(name))
                    into.setdefault("dependentSchemas", {})[name] = dependent
        elif keyword == "$defs" and place.document.draft >= Draft.DRAFT_2019_09:
            # Under these drafts Confluent checks a definition even if nothing refers to it.
            for name, member in place.expect(value, dict, "an object").items():
                document = self._documents.document_of(member, place.document)
                self._refer(Target(member, document), place.at(name))

    def _resolve(self, keyword: str, reference: Any, place: _Place) -> dict[str, Any]:
        place.at(keyword).expect(reference, str, "a string")
        target = self._documents.resolve(reference, place.document)
        if target is None:
            raise place.error(
                f"the {keyword} {reference!r:.150} is neither in the schema nor among its "
                "references, and the registry fetches nothing"
            )
        anchor = reference.partition("#")[2]
        if keyword != "$ref" and anchor in target.document.dynamic_anchors:
            document = dict(place.dynamic_scope).get(anchor, target.document)
            target = Target(document.dynamic_anchors[anchor], document)
        return self._refer(target, place._replace(path=reference))

    def _refuse_endless_cycle(self, paths: dict[str, str]) -> None:
        graph = {
            key: [
                part["$ref"].removeprefix(_REFERENCE_PREFIX)
                for part in same_value_schemas(definition)
                if "$ref" in part
            ]
            for key, definition in self._definitions.items()
        }
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(paths[key] for key in reversed(error.args[1]))
            raise InvalidSchemaError(
                "Invalid JSON Schema: a $ref leads back to itself without entering a property or "
                f"an item: {cycle:.300}"
            ) from None


def same_value_schemas(schema: Subschema) -> Iterator[dict[str, Any]]:
    """A schema and the subschemas that apply to the same value, without following a `$ref`."""
    if isinstance(schema, bool):
        return
    yield schema
    parts = [part for keyword in COMBINERS for part in schema.get(keyword, ())]
    parts += [schema[keyword] for keyword in ("not", "if", "then", "else") if keyword in schema]
    for part in (*parts, *schema.get("dependentSchemas", {}).values()):
        yield from same_value_schemas(part)


def _enter(place: _Place, document: Document) -> _Place:
    if not document.dynamic_anchors:
        return place._replace(document=document)
    scope = dict.fromkeys(document.dynamic_anchors, document) | dict(place.dynamic_scope)
    return _Place(document, place.path, tuple(sorted(scope.items())))


def _pattern(pattern: Any, place: _Place) -> str:
    place.expect(pattern, str, "a string")
    try:
        return patterns.translate(pattern)
    except ValueError as error:
        raise place.error(f"cannot use the pattern {pattern!r:.150}: {error}") from None


def _modernize(schema: dict[str, Any]) -> None:
    """Rewrites the tuples and exclusive limits of older drafts."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    elif "additionalItems" in schema:
        schema[UNUSED_ADDITIONAL_ITEMS] = schema.pop("additionalItems")
    for limit, exclusive in (("maximum", "exclusiveMaximum"), ("minimum", "exclusiveMinimum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and limit in schema:
            # The inclusive limit stays, so that dropping the flag only removes a keyword.
            schema[exclusive] = schema[limit]

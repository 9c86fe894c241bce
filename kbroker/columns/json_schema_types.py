"""What a JSON Schema says of the type at each place of a record."""

from dataclasses import dataclass, field
from typing import Any

from kbroker.columns.typed_limits import FieldBudget, Place
from kbroker.schemas.json_schema.bundle import TYPES, Bundle, Subschema
from kbroker.schemas.json_schema.values import is_integer, is_number
from kbroker.schemas.schema import InvalidSchemaError

_ANY = frozenset(TYPES)
_MAX_STEPS = 1_000_000


@dataclass
class Declared:
    """A place whose values, but for null, have one type."""

    kind: str
    annotations: dict[str, Any]
    properties: dict[str, "Declared"] = field(default_factory=dict)
    items: "Declared | None" = None


def declared_of(bundle: Bundle) -> Declared | None:
    """None, here and below, stands for a place of which the schema leaves everything open."""
    return _Walk(bundle).declared(bundle.root, Place())


class _Walk:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._budget = FieldBudget()
        self._steps_left = _MAX_STEPS
        # Each entry keeps its schema, so that the id is not used again.
        self._known_kinds: dict[int, tuple[Subschema, frozenset[str]]] = {}

    def declared(self, schema: Subschema, place: Place) -> Declared | None:
        kinds = self._kinds(schema) - {"null"}
        if kinds not in ({"number", "integer"}, *({name} for name in TYPES)):
            return None
        kind = "number" if "number" in kinds else next(iter(kinds))
        parts = self._parts(schema, kind)
        annotations = {key: value for part in reversed(parts) for key, value in part.items()}
        if kind not in ("array", "object"):
            return Declared(kind, annotations)
        keyword = "items" if kind == "array" else "properties"
        identity = frozenset(id(part) for part in parts if keyword in part)
        if not identity or place.has_no_columns(identity):
            return None
        place = place.inside(identity)
        if kind == "array":
            items = self.declared(self._member(schema, kind, None), place)
            return items and Declared(kind, annotations, items=items)
        names = dict.fromkeys(name for part in parts for name in part.get("properties", ()))
        self._budget.spend(len(names))
        found = {name: self.declared(self._member(schema, kind, name), place) for name in names}
        properties = {name: each for name, each in found.items() if each}
        return Declared(kind, annotations, properties) if properties else None

    def _kinds(self, schema: Subschema) -> frozenset[str]:
        """The types that a valid value may have. With "number" comes "integer"."""
        self._steps_left -= 1
        if self._steps_left < 0:
            raise InvalidSchemaError("it combines too many subschemas to find its columns")
        if id(schema) not in self._known_kinds:
            self._known_kinds[id(schema)] = schema, self._find_kinds(schema)
        return self._known_kinds[id(schema)][1]

    def _find_kinds(self, schema: Subschema) -> frozenset[str]:
        if isinstance(schema, bool):
            return _ANY if schema else frozenset()
        names = schema.get("type", _ANY)
        kinds = frozenset([names] if isinstance(names, str) else names)
        kinds |= {"integer"} if "number" in kinds else set()
        if "enum" in schema or "const" in schema:
            values = schema["enum"] if "enum" in schema else [schema["const"]]
            listed = {kind for value in values for kind in _kinds_of_value(value)}
            kinds &= listed | ({"number"} if "integer" in listed and "type" in schema else set())
        for part in self._conjuncts(schema):
            kinds &= self._kinds(part)
        for branches in _alternatives(schema):
            kinds &= frozenset().union(*map(self._kinds, branches))
        return kinds

    def _parts(self, schema: Subschema, kind: str) -> list[dict[str, Any]]:
        """The schema, and each subschema that may apply to the same value of this type."""
        parts: dict[int, dict[str, Any]] = {}
        pending = [schema]
        while pending:
            part = pending.pop()
            if isinstance(part, dict) and id(part) not in parts and kind in self._kinds(part):
                parts[id(part)] = part
                inner = [*self._conjuncts(part), *(s for each in _alternatives(part) for s in each)]
                pending += reversed(inner)
        return list(parts.values())

    def _member(self, schema: Subschema, kind: str, name: str | None) -> Subschema:
        """A schema for a property or, without a name, for the items.

        An alternative that does not declare the property is passed over, since it mostly stands
        for another kind of event. A record that has another type there is rejected."""
        known: dict[int, Subschema | None] = {}

        def member(part: Subschema) -> Subschema | None:
            if isinstance(part, bool) or kind not in self._kinds(part):
                return None
            if id(part) not in known:
                own = part.get("properties", {}).get(name)
                if name is None and "prefixItems" not in part:
                    own = part.get("items")
                found = [own, *map(member, self._conjuncts(part))]
                for branches in _alternatives(part):
                    declaring = [each for each in map(member, branches) if each is not None]
                    found.append({"anyOf": declaring} if declaring else None)
                found = [each for each in found if each is not None]
                known[id(part)] = {"allOf": found} if found[1:] else next(iter(found), None)
            return known[id(part)]

        result = member(schema)
        return True if result is None else result

    def _conjuncts(self, schema: dict[str, Any]) -> list[Subschema]:
        target = [self._bundle.target(schema["$ref"])] if "$ref" in schema else []
        return [*target, *schema.get("allOf", ())]


def _alternatives(schema: dict[str, Any]) -> list[list[Subschema]]:
    return [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]


def _kinds_of_value(value: Any) -> tuple[str, ...]:
    if is_number(value):
        return ("integer",) if is_integer(value) else ("integer", "number")
    names = {bool: "boolean", dict: "object", list: "array", str: "string", type(None): "null"}
    return (names[type(value)],)

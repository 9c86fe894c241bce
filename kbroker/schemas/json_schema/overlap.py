"""Whether a value may match two subschemas of a `oneOf`, which would then refuse it."""

import math
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.values import is_number

# A limit is a number and then -1, 0 or 1, which moves an exclusive limit to the inside.
_Range = tuple[tuple[Any, int], tuple[Any, int]]
_UNLIMITED: _Range = ((-math.inf, 0), (math.inf, 0))
_TYPES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}
_COUNTED = {"array": "Items", "object": "Properties", "string": "Length"}
_EVERY_TYPE = dict.fromkeys((*_TYPES.values(), "number"), _UNLIMITED)


class _Outline(NamedTuple):
    """What is true of every value that a constraint accepts."""

    # The possible types, each with the range of its numbers or of its lengths.
    ranges: dict[str, _Range] = _EVERY_TYPE
    values: dict[Hashable, Any] | None = None
    patterns: frozenset[str] = frozenset()

    def admits(self, key: Hashable, value: Any) -> bool:
        kind = "number" if is_number(value) else _TYPES[type(value)]
        if kind not in self.ranges or (self.values is not None and key not in self.values):
            return False
        size = len(value) if kind in _COUNTED else value or 0
        lowest, highest = self.ranges[kind]
        return lowest <= (size, 0) <= highest and (
            kind != "string" or all(re.search(pattern, value) for pattern in self.patterns)
        )

    def intersect(self, other: "_Outline") -> "_Outline":
        ranges = {}
        for kind in self.ranges.keys() & other.ranges.keys():
            lowest = max(self.ranges[kind][0], other.ranges[kind][0])
            highest = min(self.ranges[kind][1], other.ranges[kind][1])
            if lowest <= highest:
                ranges[kind] = (lowest, highest)
        listed, rest = (self, other) if self.values is not None else (other, self)
        values = listed.values and {
            key: value for key, value in listed.values.items() if rest.admits(key, value)
        }
        return _Outline(ranges, values, self.patterns | other.patterns)


class Overlaps:
    def __init__(self) -> None:
        self._outlines: dict[Constraint, _Outline] = {}

    def may_overlap(self, written: Constraint, other: Constraint) -> bool:
        """Adding a kind of event to a union of objects is an everyday change, so an overlap between
        objects does not count here. `accepts_any_object_of` finds the certain ones."""
        first, second = self._outline(written), self._outline(other)
        if first.values is not None and second.values is not None:
            return not first.values.keys().isdisjoint(second.values)
        common = first.intersect(second)
        if common.values is not None:
            return bool(common.values)
        return bool(common.ranges.keys() - {"object"})

    def _outline(self, constraint: Constraint) -> _Outline:
        if constraint not in self._outlines:
            self._outlines[constraint] = self._draw(constraint)
        return self._outlines[constraint]

    def _draw(self, constraint: Constraint) -> _Outline:
        kind, keywords = constraint.kind, constraint.keywords
        parts = [self._outline(part) for part in constraint.parts]
        if kind == "allOf":
            outline = _Outline()
            for part in parts:
                outline = outline.intersect(part)
            return outline
        if parts:
            return _union(parts)
        if kind in ("const", "enum"):
            return _Outline(values=constraint.permitted_values)
        if kind not in _EVERY_TYPE:
            return _Outline({} if kind == "false" else _EVERY_TYPE)
        others = {} if constraint.declared_type else _EVERY_TYPE
        patterns = [keywords["pattern"]] if kind == "string" and "pattern" in keywords else []
        return _Outline(others | {kind: _range(kind, keywords)}, patterns=frozenset(patterns))


def constrains_only_objects(constraint: Constraint) -> bool:
    parts = constraint.parts if constraint.kind == "allOf" else (constraint,)
    return all(part.kind == "object" and not part.declared_type for part in parts)


def accepts_any_object_of(other: Constraint, written: Constraint) -> bool:
    """Whether `other` requires nothing, and says nothing of the properties of `written`."""
    if written.kind != "object" or other.kind not in ("object", "true"):
        return False
    keywords = other.keywords
    limits = ("required", "minProperties", "patternProperties", "dependentSchemas", "propertyNames")
    return (
        not any(keywords.get(keyword) for keyword in limits)
        and other.child("additionalProperties").kind == "true"
        and other.child("unevaluatedProperties").kind == "true"
        and keywords.get("properties", {}).keys().isdisjoint(written.keywords.get("properties", ()))
    )


def _union(parts: list[_Outline]) -> _Outline:
    ranges: dict[str, _Range] = {}
    for part in parts:
        for kind, (lowest, highest) in part.ranges.items():
            known = ranges.get(kind, (lowest, highest))
            ranges[kind] = (min(known[0], lowest), max(known[1], highest))
    if any(part.values is None for part in parts):
        return _Outline(ranges)
    return _Outline(ranges, {key: v for part in parts for key, v in (part.values or {}).items()})


def _range(kind: str, keywords: dict[str, Any]) -> _Range:
    if kind in _COUNTED:
        counted = _COUNTED[kind]
        return (keywords.get(f"min{counted}", 0), 0), (keywords.get(f"max{counted}", math.inf), 0)
    if kind != "number":
        return _UNLIMITED
    lowest = (
        (keywords.get("minimum", -math.inf), 0),
        (keywords.get("exclusiveMinimum", -math.inf), 1),
    )
    highest = (
        (keywords.get("maximum", math.inf), 0),
        (keywords.get("exclusiveMaximum", math.inf), -1),
    )
    return max(lowest), min(highest)

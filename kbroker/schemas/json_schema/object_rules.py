"""The compatibility rules for objects."""

import re

from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.content_model import (
    ContentModel,
    compare_content_models,
    compare_rests,
)
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits, nested
from kbroker.schemas.json_schema.scalar_rules import compare_limits


class _Object(ContentModel):
    def __init__(self, constraint: Constraint) -> None:
        super().__init__(constraint, constraint.keywords.get("additionalProperties", True))
        self.properties = constraint.children("properties")
        self.patterns = constraint.children("patternProperties")
        self.required = dict.fromkeys(constraint.keywords.get("required", ()))
        self.is_open = self.is_open and not self.patterns

    def matching(self, name: str) -> list[Constraint]:
        return [member for pattern, member in self.patterns.items() if re.search(pattern, name)]

    def declared(self, name: str) -> list[Constraint]:
        return ([self.properties[name]] if name in self.properties else []) + self.matching(name)

    def partial_for(self, name: str) -> Constraint | None:
        return next(iter(self.matching(name)), None) or self.partial()

    def has_default(self, name: str) -> bool:
        schema = self.constraint.keywords.get("properties", {}).get(name, True)
        return self.constraint.owner.has_default(schema)


def compare_objects(fits: Fits, before: Constraint, after: Constraint) -> Findings:
    old, new = _Object(before), _Object(after)
    findings = [
        *_compare_required(old, new),
        *_compare_properties(fits, old, new),
        *_compare_dependencies(fits, before, after),
        *compare_content_models(fits, old, new),
        *compare_limits(before.keywords, after.keywords, "maxProperties", "minProperties"),
    ]
    yield from findings or _compare_what_confluent_ignores(fits, old, new)


def _compare_required(old: _Object, new: _Object) -> Findings:
    for name in _newly_required(old, new):
        if name in old.properties and name in new.properties:
            yield Difference("REQUIRED_ATTRIBUTE_ADDED", f"required/{name}")


def _newly_required(old: _Object, new: _Object) -> list[str]:
    return [name for name in new.required if name not in old.required and not new.has_default(name)]


def _compare_properties(fits: Fits, old: _Object, new: _Object) -> Findings:
    for name in old.properties | new.properties:
        path = f"properties/{name}"
        if name not in old.properties:
            yield from _compare_added(fits, old, new, name)
        elif name in new.properties:
            yield from nested(fits, old.properties[name], new.properties[name], path)
        elif not new.is_open:
            yield from new.compare_removed(fits, old.properties[name], new.partial_for(name), path)


def _compare_added(fits: Fits, old: _Object, new: _Object, name: str) -> Findings:
    added, path = new.properties[name], f"properties/{name}"
    if name not in new.required:
        label = "OPTIONAL_PROPERTY"
    else:
        label = "REQUIRED_PROPERTY_WITH_DEFAULT" if new.has_default(name) else "REQUIRED_PROPERTY"
    if not old.is_open:
        yield from old.compare_added(fits, added, old.partial_for(name), path)
        if label == "REQUIRED_PROPERTY":
            yield Difference("REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", path)
    elif added.kind != "true":
        yield Difference(f"{label}_ADDED_TO_OPEN_CONTENT_MODEL", path)


def _compare_dependencies(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    for name, names in new.keywords.get("dependentRequired", {}).items():
        before, after = set(old.keywords.get("dependentRequired", {}).get(name, ())), set(names)
        if not after <= before:
            change = "ADDED" if not before else "EXTENDED" if before <= after else "CHANGED"
            yield Difference(f"DEPENDENCY_ARRAY_{change}", f"dependencies/{name}")
    dependents = old.children("dependentSchemas")
    for name, dependent in new.children("dependentSchemas").items():
        if name in dependents:
            yield from nested(fits, dependents[name], dependent, f"dependencies/{name}")
        else:
            yield Difference("DEPENDENCY_SCHEMA_ADDED", f"dependencies/{name}")


def _compare_what_confluent_ignores(fits: Fits, old: _Object, new: _Object) -> Findings:
    for name in _newly_required(old, new):
        yield Difference("REQUIRED_ATTRIBUTE_ADDED", f"required/{name}")
    for name in old.properties | new.properties:
        written = old.declared(name) or [old.written_rest(name)]
        for needed in new.declared(name) or [new.rest]:
            if not any(fits(held, needed) for held in written):
                change = "REMOVED" if name not in new.properties else "ADDED"
                yield new.not_covered(change, f"properties/{name}")
                break
    if not _are_patterns_kept(fits, old, new):
        yield Difference("PATTERN_PROPERTIES_CHANGED", "patternProperties")
    yield from compare_rests(fits, old, new)
    if not fits(old.constraint.child("propertyNames"), new.constraint.child("propertyNames")):
        change = "CHANGED" if "propertyNames" in old.constraint.keywords else "ADDED"
        yield Difference(f"PROPERTY_NAMES_{change}", "propertyNames")


def _are_patterns_kept(fits: Fits, old: _Object, new: _Object) -> bool:
    pairs = [(held, new.rest) for key, held in old.patterns.items() if key not in new.patterns]
    for pattern, needed in new.patterns.items():
        if pattern in old.patterns:
            pairs.append((old.patterns[pattern], needed))
            continue
        pairs.append((old.written_rest(), needed))
        pairs += [
            (held, needed) for key, held in old.patterns.items() if _may_overlap(key, pattern)
        ]
    return all(fits(held, needed) for held, needed in pairs)


def _may_overlap(first: str, second: str) -> bool:
    """Two patterns are known to match no common name only if they start with different text."""
    prefixes = [re.fullmatch(r"\(\?a:\^([\w-]*)(?![?*{])[^|]*", each) for each in (first, second)]
    if prefixes[0] is None or prefixes[1] is None:
        return True
    return all(a == b for a, b in zip(prefixes[0][1], prefixes[1][1], strict=False))

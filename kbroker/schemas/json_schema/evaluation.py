"""Which members other keywords exempt from `unevaluatedProperties` or `unevaluatedItems`."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.differences import Fits


class _Condition(NamedTuple):
    # "matches", "fails", "contains", or "has " and the name of a property.
    test: str
    constraint: Constraint

    def implies(self, other: "_Condition", fits: Fits) -> bool:
        if self.test != other.test:
            return False
        if self.test == "fails":
            return fits(other.constraint, self.constraint)
        return fits(self.constraint, other.constraint)


class Evaluation(NamedTuple):
    # A property's name, a pattern of names or an item's index. None stands for any member.
    members: str | re.Pattern[str] | int | None
    conditions: tuple[_Condition, ...]

    def includes(self, member: str | re.Pattern[str] | int | None) -> bool:
        if isinstance(self.members, re.Pattern) and isinstance(member, str):
            return bool(self.members.search(member))
        return self.members in (None, member)


def evaluations(constraint: Constraint, *, with_own: bool = False) -> list[Evaluation]:
    """What the subschemas that apply to the same object or array evaluate, and when."""
    found = []
    seen = set()
    pending: deque[tuple[Any, tuple[_Condition, ...]]] = deque([(constraint.keywords, ())])
    while pending:
        schema, conditions = pending.popleft()
        # A definition is visited once under each innermost condition, not once for each path.
        if isinstance(schema, bool) or (id(schema), conditions[-1:]) in seen:
            continue
        seen.add((id(schema), conditions[-1:]))
        is_own = schema is constraint.keywords
        if with_own or not is_own:
            members = _members(schema, constraint.kind, is_own)
            found += [Evaluation(member, conditions) for member in members]
        if constraint.kind == "array" and "contains" in schema:
            contains = _Condition("contains", constraint.of(schema["contains"]))
            found.append(Evaluation(None, (*conditions, contains)))
        pending += [(part, conditions + more) for part, more in _parts(schema, constraint)]
    return found


def is_still_evaluated(fits: Fits, old: Constraint, new: Constraint) -> bool:
    after = evaluations(new, with_own=True)
    return all(
        any(
            all(
                any(held.implies(needed, fits) for held in before.conditions)
                for needed in candidate.conditions
            )
            for candidate in after
            if candidate.includes(before.members)
        )
        for before in evaluations(old)
    )


def _members(schema: dict[str, Any], kind: str, is_own: bool) -> list[Any]:
    if kind == "object":
        members = [
            *schema.get("properties", ()),
            *map(re.compile, schema.get("patternProperties", ())),
        ]
        rest, unevaluated = "additionalProperties", "unevaluatedProperties"
    else:
        members = list(range(len(schema.get("prefixItems", ()))))
        rest, unevaluated = "items", "unevaluatedItems"
    return [None] if rest in schema or (unevaluated in schema and not is_own) else members


def _parts(schema: dict[str, Any], of: Constraint) -> Iterator[tuple[Any, tuple[_Condition, ...]]]:
    if "$ref" in schema:
        yield of.owner.bundle.target(schema["$ref"]), ()
    for part in schema.get("allOf", ()):
        yield part, ()
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield part, (_Condition("matches", of.of(part)),)
    for name, part in schema.get("dependentSchemas", {}).items():
        yield part, (_Condition(f"has {name}", of.of(True)),)
    for keyword, test in (("if", "matches"), ("then", "matches"), ("else", "fails")):
        if "if" in schema and keyword in schema:
            yield schema[keyword], (_Condition(test, of.of(schema["if"])),)

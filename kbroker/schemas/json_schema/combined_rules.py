"""The compatibility rules for `allOf`, `anyOf`, `oneOf`, `not` and `if`."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cache
from itertools import chain

from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits, Nested, Pair, nested
from kbroker.schemas.json_schema.overlap import (
    Overlaps,
    accepts_any_object_of,
    constrains_only_objects,
)


def compare_nots(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    if not fits(new.child("not"), old.child("not")):
        yield Difference("NOT_TYPE_EXTENDED", "not")


def compare_conditionals(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    held, needed = old.child("if"), new.child("if")
    # If the condition changes, some values move from one branch to the other.
    for source, target, stays in (
        ("else", "then", (needed, held)),
        ("then", "else", (held, needed)),
    ):
        if not fits(*stays) and not fits(old.child(source), new.child(target)):
            yield Difference("CONDITION_CHANGED", "if")
            return
    for branch in ("then", "else"):
        yield from nested(fits, old.child(branch), new.child(branch), branch)


def compare_with_one_combined(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    """Exactly one of the two has parts."""
    if new.parts:
        pairs = [(old, part) for part in new.parts]
        is_one_enough = new.kind != "allOf" or len(pairs) == 1
    else:
        pairs = [(part, new) for part in old.parts]
        is_one_enough = old.kind == "allOf" or len(pairs) == 1
    if not (is_one_enough and [pair for pair in pairs if fits(*pair)]):
        yield Difference("TYPE_CHANGED")


def compare_combined(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    if not (
        new.kind in (old.kind, "anyOf")
        or (len(old.parts) == 1 and (len(new.parts) == 1 or new.kind == "oneOf"))
        or (len(new.parts) == 1 and old.kind == "allOf")
    ):
        yield Difference("COMBINED_TYPE_CHANGED")
        return
    before, after = old.distinct_parts, new.distinct_parts
    if len(before) < len(after) and new.kind == "allOf":
        yield Difference("PRODUCT_TYPE_EXTENDED")
    elif len(before) > len(after) and old.kind != "allOf":
        yield Difference("SUM_TYPE_NARROWED")
    if all(fits(*pair) for pair in _likely_pairs(before, after)):
        return
    matched = _match([[part for part in after if fits(held, part)] for held in before])
    if len(matched) < min(len(before), len(after)):
        yield Difference("COMBINED_TYPE_SUBSCHEMAS_CHANGED")
        yield from _causes(old, new, matched)


def _likely_pairs(before: list[Constraint], after: list[Constraint]) -> list[Pair]:
    """Pairs parts that read alike, and the rest in order, which mostly saves trying all pairs."""
    unpaired: defaultdict[str, deque[Constraint]] = defaultdict(deque)
    for part in after:
        unpaired[part.text_without_references].append(part)
    pairs, changed = [], []
    for held in before:
        if alike := unpaired[held.text_without_references]:
            pairs.append((held, alike.popleft()))
        else:
            changed.append(held)
    return pairs + list(zip(changed, chain(*unpaired.values()), strict=False))


def _match(candidates: Sequence[Sequence[Constraint]]) -> dict[int, Constraint]:
    """Gives as many indexes as possible a candidate of their own, by augmenting paths."""
    matched: dict[int, Constraint] = {}
    holders: dict[Constraint, int] = {}
    for start in range(len(candidates)):
        reached_from: dict[Constraint, int] = {}
        pending = deque([start])
        free = None
        while pending and free is None:
            index = pending.popleft()
            for candidate in candidates[index]:
                if candidate not in reached_from:
                    reached_from[candidate] = index
                    if candidate not in holders:
                        free = candidate
                        break
                    pending.append(holders[candidate])
        while free is not None:
            index = holders[free] = reached_from[free]
            released = matched.get(index)
            matched[index] = free
            free = released
    return matched


def _causes(old: Constraint, new: Constraint, matched: dict[int, Constraint]) -> Findings:
    """Names the field at fault where it is plain which new part replaced an old one."""
    taken = set(matched.values())
    unmatched = [part for part in new.distinct_parts if part not in taken]
    for index, held in enumerate(old.distinct_parts):
        similar = [part for part in unmatched if part.kind == held.kind]
        if index not in matched and len(similar) == 1:
            # The parts that `type` and `enum` imply have no path of their own.
            is_implied = held.keywords is old.keywords or old.kind not in old.keywords
            path = "" if is_implied else f"{old.kind}/{old.parts.index(held)}"
            yield Nested((held, similar[0]), path)


def compare_exclusiveness(
    fits: Fits, overlaps: Overlaps, old: Constraint, new: Constraint
) -> Findings:
    """Given that each old value matches a part of the new `oneOf`, whether it matches only one."""
    branches = old.parts if old.kind == "oneOf" else (old,)

    @cache
    def origins(part: Constraint) -> list[int]:
        return [index for index, branch in enumerate(branches) if fits(part, branch)]

    for index, written in enumerate(branches):
        others = branches[:index] + branches[index + 1 :]
        was_exclusive = not any(accepts_any_object_of(other, written) for other in others)
        # Beside a branch that lets every other type pass, only an object could match just once.
        wrote_only_objects = any(map(constrains_only_objects, others))
        rivals = [
            part
            for part in new.parts
            if (not wrote_only_objects and overlaps.may_overlap(written, part))
            or (was_exclusive and accepts_any_object_of(part, written))
        ]
        if len(rivals) == 1 and fits(written, rivals[0]):
            continue
        # A value of one old branch matched no other, and so matches nothing that lies within one.
        rivals = [part for part in rivals if origins(part) in ([], [index])]
        if len(rivals) > 1 or (rivals and not fits(written, rivals[0])):
            yield Difference("ONE_OF_SUBSCHEMAS_OVERLAP", "oneOf")
            return

"""The compatibility rules for arrays. Paths use the keywords of draft 7, as in Confluent."""

from typing import Any

from kbroker.schemas.json_schema.bundle import UNUSED_ADDITIONAL_ITEMS
from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.content_model import (
    ContentModel,
    compare_content_models,
    compare_rests,
)
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits, nested
from kbroker.schemas.json_schema.scalar_rules import compare_limits


class _Array(ContentModel):
    def __init__(self, constraint: Constraint) -> None:
        keywords = constraint.keywords
        items = keywords.get("items", True)
        self.prefix = [constraint.of(item) for item in keywords.get("prefixItems", ())]
        self.all_items = None if self.prefix or isinstance(items, bool) else constraint.of(items)
        is_additional = self.prefix or items is False
        super().__init__(
            constraint, items if is_additional else keywords.get(UNUSED_ADDITIONAL_ITEMS, True)
        )


def compare_arrays(fits: Fits, before: Constraint, after: Constraint) -> Findings:
    old, new = _Array(before), _Array(after)
    findings = [
        *_compare_items(fits, old, new),
        *compare_content_models(fits, old, new),
        *compare_limits(before.keywords, after.keywords, "maxItems", "minItems"),
    ]
    yield from findings or _compare_what_confluent_ignores(fits, old, new)
    if after.keywords.get("uniqueItems") and not before.keywords.get("uniqueItems"):
        yield Difference("UNIQUE_ITEMS_ADDED", "uniqueItems")
    yield from _compare_contains(fits, before, after)


def _compare_items(fits: Fits, old: _Array, new: _Array) -> Findings:
    if new.all_items and old.all_items:
        yield from nested(fits, old.all_items, new.all_items, "items")
    elif new.all_items:
        yield Difference("SCHEMA_ADDED", "items")
    for index in range(max(len(old.prefix), len(new.prefix))):
        path = f"items/{index}"
        if index >= len(new.prefix):
            if not new.is_open:
                yield from new.compare_removed(fits, old.prefix[index], new.partial(), path)
        elif index < len(old.prefix):
            yield from nested(fits, old.prefix[index], new.prefix[index], path)
        elif not old.is_open:
            yield from old.compare_added(fits, new.prefix[index], old.partial(), path)
        elif new.prefix[index].kind != "true":
            yield Difference("ITEM_ADDED_TO_OPEN_CONTENT_MODEL", path)


def _compare_what_confluent_ignores(fits: Fits, old: _Array, new: _Array) -> Findings:
    for index in range(len(old.prefix), len(new.prefix)):
        if not fits(old.written_rest(index), new.prefix[index]):
            yield new.not_covered("ADDED", f"items/{index}")
    for index in range(len(new.prefix), len(old.prefix)):
        if not fits(old.prefix[index], new.rest):
            yield new.not_covered("REMOVED", f"items/{index}")
    yield from compare_rests(fits, old, new)


def _compare_contains(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    if "contains" not in new.keywords:
        return
    before: dict[str, Any] = {}
    after = {"minContains": 1} | new.keywords
    if "contains" not in old.keywords:
        yield Difference("CONTAINS_ADDED", "contains")
    else:
        before = {"minContains": 1} | old.keywords
        held, needed = old.child("contains"), new.child("contains")
        # A wider schema matches more items, which may pass the maximum.
        if not fits(held, needed) or ("maxContains" in after and not fits(needed, held)):
            yield Difference("CONTAINS_CHANGED", "contains")
    yield from compare_limits(before, after, "maxContains", "minContains")

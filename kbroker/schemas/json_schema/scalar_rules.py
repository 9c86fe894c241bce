"""The compatibility rules for strings, numbers, enums and the limits on any count."""

import re
from fractions import Fraction
from typing import Any

from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits


def upper_snake_case(keyword: str) -> str:
    return re.sub("(?=[A-Z])", "_", keyword).upper()


def compare_limits(old: dict[str, Any], new: dict[str, Any], *keywords: str) -> Findings:
    for keyword in keywords:
        if keyword not in new or old.get(keyword) == new[keyword]:
            continue
        name = upper_snake_case(keyword)
        if keyword not in old:
            yield Difference(f"{name}_ADDED", keyword)
        elif "MAX" in name and new[keyword] < old[keyword]:
            yield Difference(f"{name}_DECREASED", keyword)
        elif "MIN" in name and new[keyword] > old[keyword]:
            yield Difference(f"{name}_INCREASED", keyword)


def compare_strings(_fits: Fits, old: Constraint, new: Constraint) -> Findings:
    yield from compare_limits(old.keywords, new.keywords, "maxLength", "minLength")
    before, after = old.keywords.get("pattern"), new.keywords.get("pattern")
    if after not in (None, before):
        yield Difference("PATTERN_ADDED" if before is None else "PATTERN_CHANGED", "pattern")


def compare_numbers(_fits: Fits, old: Constraint, new: Constraint) -> Findings:
    yield from compare_limits(
        old.keywords, new.keywords, "maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum"
    )
    before, after = old.keywords.get("multipleOf"), new.keywords.get("multipleOf")
    if after is not None and before is None:
        yield Difference("MULTIPLE_OF_ADDED", "multipleOf")
    elif after is not None and before is not None and Fraction(before) % Fraction(after):
        change = "CHANGED" if Fraction(after) % Fraction(before) else "EXPANDED"
        yield Difference(f"MULTIPLE_OF_{change}", "multipleOf")
    if (old.declared_type, new.declared_type) == ("number", "integer"):
        yield Difference("TYPE_NARROWED")


def compare_enums(_fits: Fits, old: Constraint, new: Constraint) -> Findings:
    before, after = old.permitted_values.keys(), new.permitted_values.keys()
    if not before <= after:
        yield Difference(
            "ENUM_ARRAY_NARROWED" if after <= before else "ENUM_ARRAY_CHANGED", new.kind
        )

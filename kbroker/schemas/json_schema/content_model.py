"""The rules that an object's properties and a tuple's items share.

A content model is open if it lets an undeclared member be anything, closed if it refuses one, and
partially open if it holds one to a schema.
"""

from kbroker.schemas.json_schema.bundle import Subschema
from kbroker.schemas.json_schema.constraints import Constraint
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits, Nested, nested
from kbroker.schemas.json_schema.evaluation import evaluations, is_still_evaluated


class ContentModel:
    """Undeclared members, first as Confluent reads them and then as they validate."""

    def __init__(self, constraint: Constraint, additional: Subschema) -> None:
        self.constraint = constraint
        self.additional = additional
        is_object = constraint.kind == "object"
        self.member = "PROPERTY" if is_object else "ITEM"
        self.members = "Properties" if is_object else "Items"
        self.unevaluated = constraint.child(f"unevaluated{self.members}")
        self.has_unevaluated = f"unevaluated{self.members}" in constraint.keywords
        self.is_open = additional is True and self.unevaluated.kind == "true"

        rest = "additionalProperties" if is_object else "items"
        self.uses_unevaluated = self.has_unevaluated and rest not in constraint.keywords
        self.rest = self.unevaluated if self.uses_unevaluated else constraint.child(rest)
        self.evaluated_elsewhere = evaluations(constraint) if self.uses_unevaluated else []

    def partial(self) -> Constraint | None:
        if isinstance(self.additional, dict):
            return self.constraint.of(self.additional)
        if self.additional and self.unevaluated.kind not in ("true", "false"):
            return self.unevaluated
        return None

    def written_rest(self, member: str | int | None = None) -> Constraint:
        """What is certain of an undeclared member in a valid document. None asks about any one."""
        if any(member is None or found.includes(member) for found in self.evaluated_elsewhere):
            return self.constraint.of(True)
        return self.rest

    def not_covered(self, change: str, path: str) -> Difference:
        return Difference(
            f"{self.member}_{change}_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", path
        )

    def compare_removed(
        self, fits: Fits, removed: Constraint, partial: Constraint | None, path: str
    ) -> Findings:
        if partial is None and removed.kind != "false":
            yield Difference(f"{self.member}_REMOVED_FROM_CLOSED_CONTENT_MODEL", path)
        elif partial is not None and not fits(removed, partial):
            yield Nested((removed, partial), path)
            yield self.not_covered("REMOVED", path)

    def compare_added(
        self, fits: Fits, added: Constraint, partial: Constraint | None, path: str
    ) -> Findings:
        if partial is not None and not fits(partial, added):
            yield Nested((partial, added), path)
            yield self.not_covered("ADDED", path)


def compare_content_models(fits: Fits, old: ContentModel, new: ContentModel) -> Findings:
    path, name = f"additional{new.members}", f"ADDITIONAL_{new.members.upper()}"
    if new.additional is False and old.additional is not False:
        yield Difference(f"{name}_REMOVED", path)
    elif isinstance(new.additional, dict) and old.additional is True:
        yield Difference(f"{name}_NARROWED", path)
    elif isinstance(new.additional, dict):
        before, after = old.constraint.of(old.additional), new.constraint.of(new.additional)
        yield from nested(fits, before, after, path)

    path, name = f"unevaluated{new.members}", f"UNEVALUATED_{new.members.upper()}"
    if new.unevaluated.kind == "false" and old.unevaluated.kind != "false":
        yield Difference(f"{name}_REMOVED", path)
    elif old.unevaluated.kind == "true" and new.unevaluated.kind != "true":
        yield Difference(f"{name}_NARROWED", path)
    else:
        yield from nested(fits, old.unevaluated, new.unevaluated, path)


def compare_rests(fits: Fits, old: ContentModel, new: ContentModel) -> Findings:
    """Whether the members that neither schema declares still validate."""
    if new.rest.kind == "true":
        return
    if new.uses_unevaluated:
        keyword = "unevaluated"
        is_kept = not old.evaluated_elsewhere or is_still_evaluated(
            fits, old.constraint, new.constraint
        )
        is_kept = is_kept and fits(old.rest, new.rest)
    else:
        keyword = "additional"
        is_kept = fits(old.written_rest(), new.rest)
    if not is_kept:
        yield Difference(f"{keyword}_{new.members}_NARROWED".upper(), keyword + new.members)

"""Finds why one schema may refuse a document that another accepts.

The rules give Confluent's verdicts, and also refuse what Confluent lets pass only because it does
not look at a keyword. Each pair of constraints is taken to fit until its rules find otherwise, and
then the pairs that relied on it are judged again. That settles recursive schemas, and keeps the
work polynomial however many paths lead to a definition.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from kbroker.schemas.json_schema import combined_rules, scalar_rules
from kbroker.schemas.json_schema.array_rules import compare_arrays
from kbroker.schemas.json_schema.bundle import Bundle
from kbroker.schemas.json_schema.constraints import Constraint, Constraints
from kbroker.schemas.json_schema.differences import Difference, Findings, Fits, Nested, Pair
from kbroker.schemas.json_schema.object_rules import compare_objects
from kbroker.schemas.json_schema.overlap import Overlaps

MAX_DIFFERENCES = 100

_RULES: dict[str, Callable[[Fits, Constraint, Constraint], Findings]] = {
    "array": compare_arrays,
    "const": scalar_rules.compare_enums,
    "enum": scalar_rules.compare_enums,
    "if": combined_rules.compare_conditionals,
    "not": combined_rules.compare_nots,
    "number": scalar_rules.compare_numbers,
    "object": compare_objects,
    "string": scalar_rules.compare_strings,
}


def differences(writer: Bundle, reader: Bundle) -> list[Difference]:
    root = (Constraints(writer).of(writer.root), Constraints(reader).of(reader.root))
    failures = _Comparison().settle(root)
    found: list[Difference] = []
    reported = set()
    pending: list[Difference | Nested] = [Nested(root)]
    while pending and len(found) < MAX_DIFFERENCES:
        finding = pending.pop()
        if isinstance(finding, Difference):
            found.append(finding)
        elif finding.pair not in reported:
            reported.add(finding.pair)
            pending += [
                inner._replace(path="/".join(filter(None, (finding.path, inner.path))))
                for inner in reversed(failures.get(finding.pair, ()))
            ]
    if root in failures and not found:
        # Every cause lay in a cycle of pairs that name only each other.
        return [Difference("TYPE_CHANGED")]
    return found


class _Comparison:
    def __init__(self) -> None:
        self._failures: dict[Pair, list[Difference | Nested]] = {}
        self._dependents: defaultdict[Pair, dict[Pair, None]] = defaultdict(dict)
        self._pending: deque[Pair] = deque()
        self._overlaps = Overlaps()

    def settle(self, root: Pair) -> dict[Pair, list[Difference | Nested]]:
        self._pending.append(root)
        while self._pending:
            outdated: dict[Pair, None] = {}
            while self._pending:
                pair = self._pending.popleft()
                if findings := self._judge(pair):
                    if pair not in self._failures:
                        outdated.update(self._dependents[pair])
                    self._failures[pair] = findings
            self._pending.extend(outdated)
        return self._failures

    def _judge(self, pair: Pair) -> list[Difference | Nested]:
        def fits(old: Constraint, new: Constraint) -> bool:
            if old.kind == "false" or new.kind == "true":
                return True
            if (old, new) not in self._dependents:
                self._pending.append((old, new))
            self._dependents[old, new][pair] = None
            return (old, new) not in self._failures

        old, new = pair
        findings = list(_compare(fits, old, new))
        if not findings and new.kind == "oneOf":
            return list(combined_rules.compare_exclusiveness(fits, self._overlaps, old, new))
        return findings


def _compare(fits: Fits, old: Constraint, new: Constraint) -> Findings:
    if old.kind == "false" or new.kind == "true":
        return
    if old.parts and new.parts:
        yield from combined_rules.compare_combined(fits, old, new)
    elif old.kind != new.kind and _is_connect_bytes(old) and _is_connect_bytes(new):
        # Connect's converter reads a decimal both as a number and as a string.
        return
    elif old.parts or new.parts:
        yield from combined_rules.compare_with_one_combined(fits, old, new)
    elif old.kind != new.kind:
        yield Difference("TYPE_CHANGED")
    else:
        findings = list(_RULES[new.kind](fits, old, new)) if new.kind in _RULES else []
        if not findings and new.declared_type and not old.declared_type:
            yield Difference("TYPE_NARROWED")
        yield from findings


def _is_connect_bytes(constraint: Constraint) -> bool:
    return constraint.keywords.get("connect.type") == "bytes"

"""A change that is called compatible refuses no old document, as the stock validator judges."""

import copy
import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator, validators
from referencing.jsonschema import DRAFT202012

from kbroker.schemas.json_schema import array_rules, combined_rules, object_rules
from tests.schemas.json_schema.helpers import DRAFT_2020, parse

NAMES = ["a", "b", "ab"]
SCALARS = [None, True, 0, 1, 2, 3, 1.5, "", "a", "b", "ab"]
TYPES = ["array", "boolean", "integer", "null", "number", "object", "string"]
FAMILIES = {
    "object": "properties properties required additionalProperties patternProperties propertyNames "
    "dependentRequired dependentSchemas maxProperties minProperties unevaluatedProperties allOf",
    "array": "items prefixItems contains minContains maxContains maxItems minItems uniqueItems "
    "unevaluatedItems anyOf",
    "number": "maximum minimum exclusiveMaximum exclusiveMinimum multipleOf enum",
    "string": "maxLength minLength pattern const",
    None: "allOf anyOf oneOf oneOf not if then else type",
}


def random_value(random, keyword, family, depth):
    def inner():
        return random_schema(random, depth - 1, may_recurse=True)

    def beside():
        return random_schema(random, depth - 1, family=family)

    def some(choices):
        return random.sample(choices, random.randint(1, 2))

    makers = {
        "properties": lambda: {name: inner() for name in some(NAMES)},
        "patternProperties": lambda: {name: inner() for name in some(["^a", "^b", "b$"])},
        "dependentRequired": lambda: {random.choice(NAMES): some(NAMES)},
        "dependentSchemas": lambda: {random.choice(NAMES): beside()},
        "required": lambda: some(NAMES),
        "prefixItems": lambda: [inner() for _ in some(NAMES)],
        "uniqueItems": lambda: random.random() < 0.7,
        "multipleOf": lambda: random.choice([0.5, 1, 2]),
        "pattern": lambda: random.choice(["^a", "b$"]),
        "enum": lambda: some(SCALARS),
        "const": lambda: random.choice(SCALARS),
        "type": lambda: random.choice([random.choice(TYPES), some(TYPES)]),
        "propertyNames": lambda: random_schema(random, 0, family="string"),
        **dict.fromkeys(["not", "if", "then", "else"], beside),
        **dict.fromkeys(
            ["allOf", "anyOf", "oneOf"], lambda: [beside() for _ in range(random.randint(1, 3))]
        ),
    }
    if keyword.startswith(("max", "min", "exclusive")):
        return random.randint(0, 3)
    return makers.get(keyword, inner)()


def random_schema(random, depth, family=None, may_recurse=False):
    if may_recurse and random.random() < 0.4:
        return random.choice([True, False, False, {"$ref": "#"}])
    if depth < 0:
        return {"type": random.choice(TYPES)}
    family = family or random.choice(list(FAMILIES))
    schema = {"type": family} if family and random.random() < 0.7 else {}
    for keyword in random.sample(FAMILIES[family].split(), random.randint(1, 3)):
        schema[keyword] = random_value(random, keyword, family, depth)
    return schema


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for child in DRAFT202012.subresources_of(schema):
            yield from subschemas(child)


def changed(random, schema):
    schema = copy.deepcopy(schema)
    for _ in range(random.randint(1, 2)):
        part = random.choice([schema, random.choice(list(subschemas(schema)))])
        family = next(
            (name for name, keywords in FAMILIES.items() if part.keys() & keywords.split()), None
        )
        keyword = random.choice(random.choice([list(part) or ["type"], FAMILIES[family].split()]))
        if keyword == "$ref" or (keyword in part and random.random() < 0.3):
            del part[keyword]
            continue
        value = random_value(random, keyword, family, 0)
        if keyword.endswith("Of") and isinstance(value, list) and random.random() < 0.5:
            value = part.get(keyword, []) + value[:1]
        part[keyword] = value
    return schema


def random_document(random, depth=2):
    kind = random.choice([list, dict, dict, None]) if depth else None
    members = [
        random_document(random, depth - 1) for _ in range(random.randint(0, 3) if kind else 0)
    ]
    if kind is dict:
        return dict(zip(random.sample([*NAMES, "c"], 3), members, strict=False))
    return members if kind else random.choice(SCALARS)


class ObjectMatchesTwiceError(Exception):
    """The one overlap in a `oneOf` that the rules allow, as the manual says."""


def one_of(validator, branches, value, schema):
    matches = (next(validator.descend(value, branch), None) is None for branch in branches)
    if isinstance(value, dict) and sum(matches) > 1:
        raise ObjectMatchesTwiceError
    yield from Draft202012Validator.VALIDATORS["oneOf"](validator, branches, value, schema)


Judge = validators.extend(Draft202012Validator, {"oneOf": one_of})


def check_one_change(random):
    old = random_schema(random, random.randint(0, 1))
    new = changed(random, old)
    writer = parse(DRAFT_2020 | old)
    assert not parse(DRAFT_2020 | old).incompatibilities(writer, "new", "old"), old
    if old == new or parse(DRAFT_2020 | new).incompatibilities(writer, "new", "old"):
        return
    before, after = Judge(old), Judge(new)
    for document in SCALARS + [random_document(random) for _ in range(40)]:
        try:
            is_lost = not after.is_valid(document) and before.is_valid(document)
        except ObjectMatchesTwiceError:
            continue
        assert not is_lost, f"lost: {json.dumps([old, new, document])}"


def check_changes(count):
    @settings(max_examples=count, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(st.randoms(use_true_random=True))
    def check(random):
        for _ in range(10):
            check_one_change(random)

    check()


@pytest.mark.parametrize("count", [60, pytest.param(2000, marks=pytest.mark.release)])
def test_a_compatible_change_keeps_every_old_document_valid(count):
    check_changes(count)


@pytest.mark.parametrize(
    ("module", "rule"),
    [
        (object_rules, "_compare_what_confluent_ignores"),
        (array_rules, "_compare_contains"),
        (combined_rules, "compare_exclusiveness"),
    ],
)
def test_the_property_fails_without_a_rule(monkeypatch, module, rule):
    monkeypatch.setattr(module, rule, lambda *_: iter(()))
    with pytest.raises(AssertionError, match="lost"):
        check_changes(2000)

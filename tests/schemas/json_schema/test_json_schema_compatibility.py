import json
import re

import pytest

from kbroker.schemas.json_schema import comparison, object_rules
from kbroker.schemas.schema import InvalidRecordError
from tests.schemas.json_schema.helpers import (
    DRAFT_4,
    DRAFT_2020,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    parse,
)


def opened(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return opened(**properties) | {"additionalProperties": False}


def sealed(**keywords):
    return DRAFT_2020 | keywords | {"unevaluatedProperties": False}


def faults(old, new):
    return [
        " ".join(re.match(r"""{errorType:"(\w+)".*?'(#/.*?)'""", message).groups())
        for message in parse(new).incompatibilities(parse(old), "new", "old")
    ]


@pytest.mark.parametrize(
    ("narrow", "wide", "fault"),
    [
        (INTEGER, NUMBER, "TYPE_NARROWED #/"),
        (STRING, True, "TYPE_CHANGED #/"),
        (False, STRING, "TYPE_CHANGED #/"),
        (STRING, {"type": ["null", "string"]}, "TYPE_CHANGED #/"),
        (STRING, {"oneOf": [NULL, STRING]}, "TYPE_CHANGED #/"),
        ({"maxLength": 1}, {"maxLength": 2}, "MAX_LENGTH_DECREASED #/maxLength"),
        (STRING | {"pattern": "a"}, STRING, "PATTERN_ADDED #/pattern"),
        ({"minimum": 2**63 + 1}, {"minimum": 2**63}, "MINIMUM_INCREASED #/minimum"),
        ({"multipleOf": 0.3}, {"multipleOf": 0.1}, "MULTIPLE_OF_EXPANDED #/multipleOf"),
        ({"enum": [1]}, {"enum": [1.0, True]}, "ENUM_ARRAY_NARROWED #/enum"),
        ({"not": NUMBER}, {"not": INTEGER}, "NOT_TYPE_EXTENDED #/not"),
        (
            opened(a=STRING),
            opened(),
            "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL #/properties/a",
        ),
        (closed(), closed(a=STRING), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL #/properties/a"),
        (closed(), opened(), "ADDITIONAL_PROPERTIES_REMOVED #/additionalProperties"),
        (
            closed(a=STRING) | {"required": ["a"]},
            closed(a=STRING),
            "REQUIRED_ATTRIBUTE_ADDED #/required/a",
        ),
        (
            {"dependencies": {"a": ["b", "c"]}},
            {"dependencies": {"a": ["b"]}},
            "DEPENDENCY_ARRAY_EXTENDED #/dependencies/a",
        ),
        ({"items": INTEGER}, {"items": NUMBER}, "TYPE_NARROWED #/items"),
        ({"items": [NULL, NULL]}, {"items": [NULL]}, "ITEM_ADDED_TO_OPEN_CONTENT_MODEL #/items/1"),
        (
            {"items": [NULL], "additionalItems": False},
            DRAFT_2020 | {"prefixItems": [NULL, NULL], "items": False},
            "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL #/items/1",
        ),
        ({"anyOf": [NULL, STRING]}, {"anyOf": [STRING, NUMBER, NULL]}, "SUM_TYPE_NARROWED #/"),
        ({"oneOf": [NULL, STRING]}, {"anyOf": [NULL, STRING]}, "COMBINED_TYPE_CHANGED #/"),
        (
            {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            {"oneOf": [{"required": ["a"]}, {"required": ["b"]}, {"required": ["c"]}]},
            "SUM_TYPE_NARROWED #/",
        ),
        (
            {"oneOf": [{"const": "a"}, NUMBER | {"maximum": 0}]},
            {
                "oneOf": [
                    {"const": "a"},
                    {"const": 1},
                    NUMBER | {"exclusiveMinimum": 1},
                    NUMBER | {"maximum": 0},
                ]
            },
            "SUM_TYPE_NARROWED #/",
        ),
    ],
)
def test_a_widening_is_compatible_and_its_reverse_is_not(narrow, wide, fault):
    assert faults(narrow, wide) == []
    assert faults(wide, narrow) == [fault]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (closed(), closed(a=STRING | {"default": ""}) | {"required": ["a"]}),
        (opened(), opened(a={"description": "Anything."})),
        (
            {"additionalProperties": INTEGER},
            {"additionalProperties": INTEGER, "properties": {"a": NUMBER}},
        ),
        (STRING, STRING | {"format": "email", "title": "Address"}),
        (STRING | {"connect.type": "bytes"}, NUMBER | {"connect.type": "bytes"}),
        ({"anyOf": [INTEGER, NUMBER]}, {"anyOf": [NUMBER, NULL, INTEGER]}),
        ({"oneOf": [INTEGER, NUMBER]}, {"oneOf": [NULL, NUMBER, INTEGER]}),
        (
            sealed(allOf=[opened(a=INTEGER)]),
            sealed(allOf=[opened(a=NUMBER)], properties={"b": NULL}),
        ),
        (
            {"patternProperties": {"^s_": STRING}, "additionalProperties": False},
            {"patternProperties": {"^s_": STRING, "^n_": NUMBER}, "additionalProperties": False},
        ),
    ],
)
def test_everyday_changes_are_compatible(old, new):
    assert faults(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "lost", "fault"),
    [
        (opened(), opened() | {"required": ["a"]}, {}, "REQUIRED_ATTRIBUTE_ADDED #/required/a"),
        ({"minLength": 1}, STRING, 5, "TYPE_NARROWED #/"),
        (
            opened(),
            opened() | {"propertyNames": {"maxLength": 1}},
            {"ab": 1},
            "PROPERTY_NAMES_ADDED",
        ),
        (
            opened(),
            opened() | {"patternProperties": {"a": NULL}},
            {"a": 1},
            "PATTERN_PROPERTIES_CHANGED",
        ),
        (
            {"patternProperties": {"b": NULL}},
            {"patternProperties": {"b": NULL}, "properties": {"a": NULL}},
            {"a": 1},
            "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL #/properties/a",
        ),
        ({"contains": NUMBER}, {"contains": INTEGER}, [0.5], "CONTAINS_CHANGED #/contains"),
        (
            {"additionalItems": False},
            {"items": [NULL], "additionalItems": False},
            [1],
            "ITEM_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL #/items/0",
        ),
        (
            {"if": NUMBER, "then": NUMBER},
            {"if": NUMBER, "then": INTEGER},
            0.5,
            "TYPE_NARROWED #/then",
        ),
        (
            {"if": INTEGER, "then": False},
            {"if": NUMBER, "then": False},
            0.5,
            "CONDITION_CHANGED #/if",
        ),
        (
            DRAFT_4 | {"maximum": 1},
            DRAFT_4 | {"maximum": 1, "exclusiveMaximum": True},
            1,
            "EXCLUSIVE_MAXIMUM_ADDED",
        ),
        (INTEGER, {"oneOf": [INTEGER, NUMBER]}, 1, "ONE_OF_SUBSCHEMAS_OVERLAP #/oneOf"),
        (
            opened(a=NULL),
            {"oneOf": [opened(a=NULL), opened(b=NULL)]},
            {"a": None},
            "ONE_OF_SUBSCHEMAS_OVERLAP",
        ),
        (
            {"required": ["a"]},
            {"oneOf": [{"required": ["a"]}, NULL]},
            None,
            "ONE_OF_SUBSCHEMAS_OVERLAP",
        ),
        (
            {"type": ["null"], "not": STRING},
            {"type": ["null"], "not": STRING, "anyOf": [STRING]},
            None,
            "PRODUCT_TYPE_EXTENDED",
        ),
        (
            sealed(allOf=[opened(a=NULL)]),
            sealed(allOf=[opened()]),
            {"a": None},
            "UNEVALUATED_PROPERTIES_NARROWED #/unevaluatedProperties",
        ),
    ],
)
def test_a_change_that_loses_a_document_is_refused(old, new, lost, fault):
    parse(old).validate(json.dumps(lost).encode())
    with pytest.raises(InvalidRecordError):
        parse(new).validate(json.dumps(lost).encode())
    assert any(found.startswith(fault) for found in faults(old, new)), faults(old, new)


def test_a_message_has_confluents_shape_and_the_given_names():
    assert parse(opened(a=STRING)).incompatibilities(parse(opened(a=NULL)), "old", "new") == [
        '{errorType:"TYPE_CHANGED", description:"A type at path \'#/properties/a\' is different '
        "between the old schema and the new schema'}"
    ]


def test_the_field_at_fault_is_named_inside_a_union():
    old, new = ({"oneOf": [NULL, closed(a=each)]} for each in (NUMBER, INTEGER))
    assert faults(old, new) == [
        "COMBINED_TYPE_SUBSCHEMAS_CHANGED #/",
        "TYPE_NARROWED #/oneOf/1/properties/a",
    ]


def test_a_change_inside_a_reference_counts():
    old, new = (parse(opened(a={"$ref": "x"}), {"x": each}) for each in (NUMBER, INTEGER))
    assert old.incompatibilities(new, "new", "old") == []
    assert "'#/properties/a'" in new.incompatibilities(old, "new", "old")[0]


def test_a_recursive_definition_is_not_trusted_for_having_been_seen():
    def schema(value, root):
        node = closed(link={"$ref": "#/link"}, value=value)
        return root | {"node": node, "link": closed(node={"$ref": "#/node"})}

    old = schema(NUMBER, {"$ref": "#/link"})
    new = schema(INTEGER, {"$ref": "#/link"})
    assert faults(new, old) == []
    assert faults(old, new) == ["TYPE_NARROWED #/properties/node/properties/value"]


def test_shared_definitions_are_judged_a_few_times_each(monkeypatch):
    def schema(last):
        levels = [
            closed(a={"$ref": f"#/x/{n + 1}"}, b={"$ref": f"#/x/{n + 1}"}) for n in range(1500)
        ]
        return {"$ref": "#/x/0", "x": [*levels, last]}

    judged = []
    compare = object_rules.compare_content_models
    monkeypatch.setattr(
        object_rules, "compare_content_models", lambda *args: judged.append(1) or compare(*args)
    )
    assert faults(schema(NUMBER), schema(INTEGER)) == ["TYPE_NARROWED #" + "/properties/a" * 1500]
    assert 1500 <= len(judged) < 3 * 1500


def test_the_list_of_differences_is_bounded():
    wide = opened(**{f"p{n}": STRING for n in range(300)})
    assert len(faults(opened(), wide)) == comparison.MAX_DIFFERENCES

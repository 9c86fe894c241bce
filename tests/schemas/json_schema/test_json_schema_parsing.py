import json
import socket

import pytest

from kbroker.schemas.schema import InvalidRecordError, InvalidSchemaError
from tests.schemas.json_schema.helpers import (
    DRAFT_4,
    DRAFT_7,
    DRAFT_2019,
    DRAFT_2020,
    INTEGER,
    STRING,
    parse,
)


def assert_tells_apart(schema, valid, invalid):
    schema.validate(json.dumps(valid).encode())
    with pytest.raises(InvalidRecordError):
        schema.validate(json.dumps(invalid).encode())


def test_the_canonical_text_is_compact_and_keeps_order_and_digits():
    schema = parse(
        '{ "title": "\\u00e9\\/\\u001f\\n\\ud800", "enum": [1.10, 1e3, 0.00000001, -0.0,\n'
        " Infinity, 0.12345678901234567890123456789012345, 123456789012345678901234567890] }"
    )
    assert schema.canonical() == (
        '{"title":"é/\\u001F\\n\\uD800","enum":[1.10,1E+3,1E-8,0.0,"Infinity",'
        "0.12345678901234567890123456789012345,123456789012345678901234567890]}"
    )
    assert parse(schema.canonical()).canonical() == schema.canonical()


def test_normalizing_sorts_keys_as_java_does_and_leaves_arrays():
    schema = parse({"required": ["b", "a"], "properties": {"\uff21": True, "😀": {}, "a": False}})
    assert schema.normalized() == (
        '{"properties":{"a":false,"😀":{},"\uff21":true},"required":["b","a"]}'
    )


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{", "Invalid JSON in the schema"),
        ("{} {}", "Extra data"),
        ('"string"', "expected an object or a boolean"),
        ('{"maximum": 1e999999999}', "too large an exponent"),
        ('{"not":' * 5000 + "{}" + "}" * 5000, "nested too deeply"),
        ({"properties": {"a": {"type": "record"}}}, "#/properties/a/type"),
        ({"required": True}, "#/required: expected an array of strings"),
        ({"anyOf": [STRING, 5]}, "#/anyOf/1"),
        ({"maxLength": "5"}, "expected an integer"),
        ({"multipleOf": 0}, "above 0"),
        ({"pattern": "("}, "cannot use the pattern"),
        ({"pattern": "[a-z&&[^b]]"}, "cannot use the pattern"),
        ({"patternProperties": {r"\p{IsGreek}": {}}}, "is not supported"),
        ({"$id": "http://[", "$ref": "a"}, "Invalid URI"),
        ({"$ref": "#/definitions/missing"}, "'#/definitions/missing' is neither"),
        ({"$ref": "#/title/x", "title": 5}, "is neither"),
        (DRAFT_2020 | {"$defs": {"unused": {"$ref": "#nowhere"}}}, "is neither"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"anyOf": [STRING, {"$ref": "#/x"}], "x": {"not": {"$ref": "#"}}}, "leads back to itself"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_schema_is_refused_with_its_cause(schema, cause):
    with pytest.raises(InvalidSchemaError, match=cause):
        parse(schema)


@pytest.mark.parametrize("draft", [{}, DRAFT_4, DRAFT_2020])
def test_a_ref_is_never_fetched_or_read(tmp_path, monkeypatch, draft):
    file = tmp_path / "other.json"
    file.write_text(json.dumps(STRING))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.json"
        for target in (url, file.as_uri(), str(file), file.name):
            with pytest.raises(InvalidSchemaError, match="fetches nothing"):
                parse(draft | {"$ref": target})
        assert_tells_apart(parse(draft | {"$ref": url}, {url: INTEGER}), 1, "a")
        assert_tells_apart(parse({"$schema": url, "$id": url} | INTEGER), 1, "a")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "references"),
    [
        ({"$ref": "a.json"}, {"a.json": INTEGER}),
        ({"$ref": "./a.json#"}, {"a.json": INTEGER}),
        ({"$ref": "a.json#/$defs/n"}, {"a.json": {"definitions": {"n": INTEGER}}}),
        ({"$ref": "urn:shop:a"}, {"a": {"$id": "urn:shop:a"} | INTEGER}),
        ({"$id": "http://shop.test/x/r", "$ref": "../a"}, {"http://shop.test/a": INTEGER}),
        ({"$id": "http://shop.test/r", "$ref": "http://shop.test/a"}, {"a": INTEGER}),
        ({"$ref": "x/b.json"}, {"x/a.json": INTEGER, "x/b.json": {"$ref": "a.json"}}),
        ({"$ref": "b"}, {"a": INTEGER, "b": {"$id": "http://shop.test/b", "$ref": "a"}}),
        ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": INTEGER}}, {}),
        (DRAFT_4 | {"$ref": "#n", "definitions": {"a": {"id": "#n"} | INTEGER}}, {}),
        (DRAFT_2020 | {"$ref": "#n", "$defs": {"a": {"$anchor": "n"} | INTEGER}}, {}),
        ({"$ref": "inner", "definitions": {"default": {"$id": "inner"} | INTEGER}}, {}),
    ],
)
def test_a_ref_finds_its_target(schema, references):
    assert_tells_apart(parse(schema, references), 1, "a")


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (DRAFT_4 | {"maximum": 5, "exclusiveMaximum": True, "const": 0, "required": []}, 4, 5),
        (DRAFT_7 | {"$ref": "#/x", "x": INTEGER, "maximum": 0}, 1, "a"),
        (DRAFT_2019 | {"$ref": "#/x", "x": INTEGER, "maximum": 0}, 0, 1),
        (DRAFT_7 | {"items": [STRING], "additionalItems": False}, ["a"], ["a", "b"]),
        (DRAFT_7 | {"prefixItems": [STRING], "maxItems": 1}, [1], [1, 2]),
        ({"prefixItems": [STRING], "items": False}, ["a"], [1]),
        ({"dependencies": {"a": ["b"], "c": False}}, {"a": 1, "b": 1}, {"c": 1}),
        (
            DRAFT_2020
            | {"$ref": "#/x", "x": {"properties": {"a": {}}}, "unevaluatedProperties": False},
            {"a": 1},
            {"b": 1},
        ),
        ({"items": {"$ref": "#"}, "type": "array"}, [[[]]], [[1]]),
        ({"$ref": DRAFT_7["$schema"]}, STRING, {"type": 5}),
        (DRAFT_2020 | {"$ref": DRAFT_2020["$schema"]}, {"not": STRING}, {"not": {"type": 5}}),
        (DRAFT_2019 | {"$ref": DRAFT_2019["$schema"]}, {"not": STRING}, {"not": {"type": 5}}),
        ({"$id": "#/properties/a", "examples": 5, "enum": [1, 1], "connect.index": 0}, 1, True),
        ({"pattern": r"^[\w-.]+[+--]$"}, "a-.,", "a/,"),
        ({"pattern": r"^\d+$"}, "12", "\u0661"),
        ({"pattern": r"^[\p{Lu}_]\P{N}\p{Alpha}$"}, "Éab", "éab"),
        ({"pattern": r"(?i)^(?<x>a)\k<x>[^]\u{1F600}[\]]$"}, "aA\n😀]", "ab\n😀]"),
        (
            {"patternProperties": {"(?i)^a": {}, "^b": {}}, "additionalProperties": False},
            {"A": 1},
            {"B": 1},
        ),
    ],
)
def test_each_draft_keeps_its_meaning(schema, valid, invalid):
    assert_tells_apart(parse(schema), valid, invalid)


def test_boolean_schemas():
    assert parse("true").decode(b"[1]") == [1]
    with pytest.raises(InvalidRecordError):
        parse("false").validate(b"[1]")

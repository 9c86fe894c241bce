import json

import pytest

from kbroker.schemas import operations
from kbroker.schemas.schema import InvalidSchemaError, SchemaSource, SchemaType
from tests.schemas.avro.examples import (
    array,
    decimal,
    enum,
    field,
    fixed,
    logical,
    parsed,
    record,
    source,
)

ADDRESS = record(field("kind", enum("HOME", name="Kind")), name="Address", namespace="geo")


def compact(schema):
    return json.dumps(schema, separators=(",", ":"))


def forms(text):
    return operations.stored_forms(SchemaSource(SchemaType.AVRO, text), True)


def test_the_canonical_text_has_javas_order_and_keeps_every_property():
    text = """{"z": 1e7, "aliases": ["shop.Old"], "doc": "é\\u001f // x", /* note */ "fields": [
        {"a": 1, "order": "ascending", "default": 1, "type": {"type": "double"}, "name": "n"}],
        "name": "shop.Order", "type": "record"}"""
    assert forms(text).canonical == (
        '{"type":"record","name":"Order","namespace":"shop","doc":"é\\u001F // x","fields":['
        '{"name":"n","type":"double","default":1,"a":1}],"z":1.0E7,"aliases":["Old"]}'
    )


def test_normalisation_sorts_properties_and_aliases_and_types_the_defaults():
    money = {"scale": 2, "a": 0, "precision": 4, "logicalType": "decimal", "type": "bytes"}
    schema = record(
        field("n", "double", z={"y": 1, "x": 2}, a=1, aliases=["q", "p"], default=1),
        field("m", money),
        field("u", ["null", "string"], default="second"),
        doc="",
    )
    assert parsed(schema).normalized() == compact(
        record(
            field("n", "double", default=1.0, aliases=["p", "q"], a=1, z={"x": 2, "y": 1}),
            field("m", decimal(4, 2) | {"a": 0}),
            field("u", ["null", "string"], default="second"),
        )
    )


def test_references_stay_names_until_the_resolved_format_is_asked_for():
    schema = record(field("to", "geo.Address"), field("kind", "geo.Kind"))
    order = parsed(schema, ADDRESS)
    assert order.canonical() == order.normalized() == compact(schema)
    resolved = json.loads(order.formatted("resolved"))
    assert resolved == record(field("to", ADDRESS), field("kind", "geo.Kind"))
    assert order.formatted("serialized") is None


def test_a_union_of_references_is_a_schema():
    union = parsed(["geo.Address", "Order"], ADDRESS, record(field("id", "int")))
    assert union.canonical() == '["geo.Address","Order"]'
    assert union.encode({"id": 1}) == b"\2\2"


def test_a_broken_reference_is_named():
    with pytest.raises(InvalidSchemaError, match="reference0: Undefined schema: Gone"):
        parsed("int", record(field("a", "Gone")))


def test_a_referenced_record_may_be_defined_again_only_as_it_is():
    assert parsed(array(ADDRESS), ADDRESS).encode([{"kind": "HOME"}]) == b"\2\0\0"
    with pytest.raises(InvalidSchemaError, match="Can't redefine"):
        parsed(array(ADDRESS | {"fields": []}), ADDRESS)


def test_an_error_gives_its_namespace_to_the_types_inside_and_reads_a_record():
    fields = field("a", enum("A")), field("b", "x.Suit")
    error = parsed(record(*fields, name="x.Order", type="error"))
    assert error.incompatibilities(parsed(record(*fields, name="x.Order")), "new", "old") == []


@pytest.mark.filterwarnings("error")
def test_logical_types_keep_their_parameters_and_cause_no_warning():
    schema = record(
        field("a", logical("bytes", "decimal", precision=4)),
        field("b", fixed(1, logicalType="decimal", precision=40)),
        field("c", logical("long", "timestamp-nanos")),
        field("d", logical("string", ["odd"])),
    )
    assert parsed(schema).canonical() == compact(schema)


def test_an_alias_without_a_namespace_keeps_its_meaning():
    canonical = parsed(record(namespace="shop", aliases=[".Old"])).canonical()
    assert json.loads(canonical)["aliases"] == [".Old"]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (record(field("a", "int", default="1")), "Invalid default for field a"),
        (record(field("a", "double", default="x")), "Invalid default for field a"),
        (record(field("a", "int", default=True)), "Invalid default for field a"),
        (record(field("a", "int", default=2**31)), "Invalid default for field a"),
        (record(field("a", "string", default=None)), "Invalid default for field a"),
        (record(field("a", enum("A"), default="B")), "Invalid default for field a"),
        (record(field("a", array("int"), default=[0.5])), "Invalid default for field a"),
        (record(field("a", "Order", default={})), "Invalid default for field a"),
        (record(field("a-b", "int")), 'Illegal name "a-b"'),
        (record(namespace="my-shop"), 'Illegal name "my-shop"'),
        (enum("1st"), 'Illegal name "1st"'),
    ],
)
def test_what_another_registry_may_have_stored_is_refused_only_when_new(schema, cause):
    with pytest.raises(InvalidSchemaError, match=cause):
        parsed(schema)
    assert json.loads(parsed(schema, is_new=False).canonical()) == schema


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('"int" "int"', "not valid JSON"),
        ('"int" /* open', "not valid JSON"),
        ('{"type": "int", "type": "long"}', 'the key "type" has two different values'),
        ('{"type": "int", "x": NaN}', "NaN must be in quotes"),
        ('{"type": "int", "x": ' + "9" * 5000 + "}", "not valid JSON"),
        ('"integer"', "Undefined schema: integer"),
        ("7", "not 7"),
        ('["int", "int"]', "int type already in Union"),
        ('["int", ["long"]]', "Unions cannot contain other unions"),
        (compact(record(field("a", "int"), field("a", "int"))), "Duplicate field a"),
        (compact(record("a")), "No field name"),
        (compact(enum("A", "A")), r"Duplicate symbol: \[.A., .A.\]"),
        (compact(enum("A", default="B")), "not a symbol"),
        (compact([enum("A"), array(enum("A", default="B"))]), "not a symbol"),
        (compact(fixed(-1)), "positive integer for size"),
        (compact(fixed(True)), "Invalid or no size"),
        (compact([fixed(1), "Hash"]), "Duplicate in union:Hash"),
        (compact(record(field("a", array(["int", "Gone"])))), "^Undefined schema: Gone$"),
        (compact([fixed(1), array(fixed(2))]), "Can't redefine: Hash"),
        ('{"type":"array","items":' * 300 + '"int"' + "}" * 300, "nested too deeply"),
        ("[" * 100_000, "nested too deeply"),
        ('"' + '\\"' * 100_000 + "//", "not valid JSON"),
        (" " * 2**20 + '"int"', "the limit is 1048576"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_schema_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidSchemaError, match=cause):
        forms(text)


def test_defaults_that_each_use_another_twice_are_checked_once():
    schema = record(name="R0")
    for level in range(1, 60):
        twice = field("a", schema, default={}), field("b", schema["name"], default={})
        schema = record(*twice, name=f"R{level}")
    assert operations.stored_forms(source(schema), True).canonical == compact(schema)

import pytest

from tests.schemas.avro.examples import (
    array,
    decimal,
    enum,
    field,
    fixed,
    logical,
    map_of,
    parsed,
    record,
)

MILLIS, MICROS = logical("long", "timestamp-millis"), logical("long", "timestamp-micros")


def messages(new, old):
    return parsed(new).incompatibilities(parsed(old), "new", "old")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("int", "double"),
        ("string", "bytes"),
        ("int", ["null", "long"]),
        (["int", "long"], "long"),
        (array("int"), array("long")),
        (enum("A"), enum("B", "A")),
        (enum("A", "B"), enum("A", default="A")),
        (record(field("a", "int")), record(field("b", "int", default=0))),
        (record(field("a", "int")), record(field("b", "int", aliases=["a"]))),
        (record(name="a.Order"), record(name="b.Order")),
        (record(name="a.Order"), record(name="b.Sale", aliases=["a.Order"])),
        (record(field("next", ["null", "Order"])), record(field("next", ["Order", "null"]))),
        (decimal(4, 2), decimal(6, 2)),
        ("long", MILLIS),
    ],
)
def test_a_compatible_change_has_no_messages(old, new):
    assert messages(new, old) == []


@pytest.mark.parametrize(
    ("old", "new", "error_type", "detail"),
    [
        ("long", "int", "TYPE_MISMATCH", "reader type: INT not compatible with writer type: LONG"),
        (["null", "int"], "int", "TYPE_MISMATCH", "writer type: NULL"),
        (map_of("long"), map_of("int"), "TYPE_MISMATCH", "/fields/0/type/values"),
        (["int", "string"], ["int"], "MISSING_UNION_BRANCH", "lacking writer type: STRING"),
        (enum("C", "A", "B"), enum("A"), "MISSING_ENUM_SYMBOLS", "'[B, C]'"),
        (fixed(1), fixed(2), "FIXED_SIZE_MISMATCH", "expected: 1, found: 2"),
        (fixed(1), fixed(1, "Other"), "NAME_MISMATCH", "expected: Hash"),
        (decimal(6, 2), decimal(6, 3), "TYPE_MISMATCH", "decimal(6, 3)"),
        (decimal(6, 2), decimal(4, 2), "TYPE_MISMATCH", "decimal(4, 2)"),
        (["null", decimal(6, 2)], [decimal(6, 3), "string", "null"], "MISSING_UNION_BRANCH", "BYT"),
        (MILLIS, MICROS, "TYPE_MISMATCH", "timestamp-micros"),
        (logical("int", "date"), MILLIS, "TYPE_MISMATCH", "writer type: date"),
    ],
)
def test_a_conflict_names_its_field(old, new, error_type, detail):
    [message] = messages(record(field("total", new)), record(field("total", old)))
    assert message.startswith(f"{{errorType:'{error_type}', description:'")
    assert detail in message
    assert message.endswith(", field:'total'}")


def test_a_field_without_a_default_gets_confluents_message():
    assert messages(record(field("id", "int")), record()) == [
        "{errorType:'READER_FIELD_MISSING_DEFAULT_VALUE', description:'The field 'id' at path "
        "'/fields/0' in the new schema has no default value and is missing in the old schema', "
        "additionalInfo:'id'}"
    ]


def test_a_conflict_inside_a_union_names_the_inner_field():
    def order(zip_type):
        return record(field("to", ["null", record(field("zip", zip_type), name="Address")]))

    [message] = messages(order("int"), order("string"))
    assert message.endswith("field:'to.zip'}")


def test_an_alias_may_not_make_one_field_read_two():
    old = record(field("a", "int"), field("b", "int"))
    [message] = messages(record(field("a", "int", aliases=["b"])), old)
    assert "several writer fields: a, b" in message


def test_a_conflict_that_is_reached_by_very_many_paths_is_reported_a_bounded_number_of_times():
    def doubling(leaf):
        schema = record(field("leaf", leaf), name="R0")
        for level in range(1, 60):
            schema = record(field("a", schema), field("b", schema["name"]), name=f"R{level}")
        return schema

    assert len(messages(doubling("int"), doubling("long"))) == 100

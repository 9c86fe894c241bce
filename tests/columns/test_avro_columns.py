"""Avro's types as columns. fastavro writes the records."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest

from kbroker.columns.typed import decode_payloads
from kbroker.schemas.schema import InvalidSchemaError
from tests.schemas.avro.examples import (
    array,
    decimal,
    enum,
    field,
    fixed,
    logical,
    map_of,
    record,
    source,
)

INT, DOUBLE, TEXT = pa.int64(), pa.float64(), pa.string()
INSTANT, LOCAL, MONEY = pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.decimal128(38, 2)
MOMENT, MICROS = datetime(2024, 2, 29, 13, 5, 1, 2000), 1_709_211_901_002_000
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def written(schema, datum):
    """Without the logical types, so that a test gives the stored value."""
    plain = json.loads(json.dumps(schema).replace("logicalType", "ignored"))
    output = io.BytesIO()
    fastavro.schemaless_writer(output, plain, datum)
    return output.getvalue()


def decoded(schema, *data):
    table, reasons = decode_payloads(source(schema), [written(schema, each) for each in data])
    table.validate(full=True)
    return table, reasons


def column_x(field_type, *values):
    return decoded(record(field("x", field_type)), *({"x": each} for each in values))


def unscaled(number):
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def connect(stored, name, **parameters):
    return {"type": stored, "connect.name": name, "connect.parameters": parameters}


VARIABLE_SCALE = record(field("scale", "int"), field("value", "bytes"), name="V") | {
    "connect.name": "io.debezium.data.VariableScaleDecimal"
}
TYPES = [
    ("int", -(2**31), INT, -(2**31)),
    ("long", -(2**63), INT, -(2**63)),
    ("float", 0.1, DOUBLE, 0.10000000149011612),
    ("double", 0.1, DOUBLE, 0.1),
    ("boolean", True, pa.bool_(), True),
    ("bytes", b"\xff", pa.binary(), b"\xff"),
    (fixed(2), b"ab", pa.binary(), b"ab"),
    (enum("A", "B"), "B", TEXT, "B"),
    (map_of("int"), {"a": 1}, pa.map_(TEXT, INT), [("a", 1)]),
    (array(["null", "int"]), [None, 1], pa.list_(INT), [None, 1]),
    (array("null"), [None], pa.list_(TEXT), [None]),
    (record(name="Empty"), {}, pa.struct([("_empty", pa.bool_())]), {"_empty": True}),
    (decimal(4, 2), unscaled(-1250), MONEY, Decimal("-12.50")),
    (decimal(38, 2), unscaled(10**38 - 1), MONEY, Decimal("9" * 36 + ".99")),
    (decimal(78, 2), unscaled(10**70), TEXT, "1" + "0" * 68 + ".00"),
    (fixed(2, logicalType="decimal", precision=4, scale=2), b"\xff\xff", MONEY, Decimal("-0.01")),
    (logical("int", "date"), 19782, pa.date32(), date(2024, 2, 29)),
    (logical("int", "time-millis"), 47_101_002, TEXT, "13:05:01.002"),
    (logical("long", "time-micros"), 47_101_000_002, TEXT, "13:05:01.000002"),
    (logical("long", "timestamp-millis"), MICROS // 1000, INSTANT, MOMENT.replace(tzinfo=UTC)),
    (logical("long", "timestamp-micros"), MICROS, INSTANT, MOMENT.replace(tzinfo=UTC)),
    (logical("long", "timestamp-nanos"), MICROS * 1000, INSTANT, MOMENT.replace(tzinfo=UTC)),
    (logical("long", "local-timestamp-millis"), MICROS // 1000, LOCAL, MOMENT),
    (logical("long", "local-timestamp-nanos"), MICROS * 1000, LOCAL, MOMENT),
    (logical("string", "uuid"), "as written", TEXT, "as written"),
    (
        fixed(16, logicalType="uuid"),
        bytes(15) + b"\n",
        TEXT,
        "00000000-0000-0000-0000-00000000000a",
    ),
    (logical("string", "date"), "unsuited", TEXT, "unsuited"),
    (connect("int", "io.debezium.time.Date"), 19782, pa.date32(), date(2024, 2, 29)),
    (connect("long", "io.debezium.time.Timestamp"), MICROS // 1000, LOCAL, MOMENT),
    (connect("long", "io.debezium.time.MicroTimestamp"), MICROS, LOCAL, MOMENT),
    (connect("long", "io.debezium.time.MicroTime"), 86_400 * 10**6, TEXT, "24:00:00.000000"),
    (connect("long", "io.debezium.time.MicroTime"), -1, TEXT, "-00:00:00.000001"),
    (connect("string", "io.debezium.time.Date"), "unsuited", TEXT, "unsuited"),
    (
        connect("string", "io.debezium.time.ZonedTimestamp"),
        "2024-02-29T14:05:01.002+01:00",
        INSTANT,
        MOMENT.replace(tzinfo=UTC),
    ),
    (decimal(64, 2) | connect("bytes", CONNECT_DECIMAL, scale="2"), b"\5", MONEY, Decimal("0.05")),
    (connect("bytes", CONNECT_DECIMAL, scale="-2"), b"\5", TEXT, "500"),
    (VARIABLE_SCALE, {"scale": 3, "value": unscaled(-1500)}, TEXT, "-1.500"),
]


@pytest.mark.parametrize(("avro_type", "stored", "column_type", "value"), TYPES)
def test_a_type_has_one_column_whether_or_not_it_is_optional(avro_type, stored, column_type, value):
    table, reasons = column_x(avro_type, stored)
    assert (table.schema, reasons) == (pa.schema([("x", column_type)]), {})
    assert table["x"].to_pylist() == [value]
    for values in [None, stored, None], [None], []:
        optional, _ = column_x(["null", avro_type], *values)
        assert optional.schema == table.schema
        assert optional["x"].to_pylist() == [None, value, None][: len(values)]


@pytest.mark.parametrize(
    ("avro_type", "good", "bad", "cause"),
    [
        (decimal(38, 2), b"\1", unscaled(10**38), "more than 38 digits"),
        (decimal(3000, 0), b"\1", b"\1" * 5000, "more than 2000 digits"),
        (logical("int", "date"), 2_932_896, 2_932_897, "outside the years 1 to 9999"),
        (logical("long", "timestamp-millis"), 0, 2**62, "outside the years 1 to 9999"),
        (
            connect("string", "io.debezium.time.ZonedTimestamp"),
            "2024-01-01T00:00Z",
            "infinity",
            "not",
        ),
    ],
)
def test_a_value_that_its_column_cannot_hold_is_rejected_alone(avro_type, good, bad, cause):
    lines = array(record(field("by_name", map_of(["null", avro_type])), name="Line"))
    good_line, bad_line = ({"by_name": {"a": None, "b": each}} for each in (good, bad))
    table, reasons = column_x(["null", lines], None, [good_line], [good_line, bad_line], [])
    assert [each and len(each) for each in table["x"].to_pylist()] == [None, 1, []]
    assert list(reasons) == [2]
    assert reasons[2].startswith("Field 'x[1].by_name.b': ") and cause in reasons[2]


def test_nanoseconds_get_a_column_of_their_own_once_a_timestamp_has_them():
    nanos = logical("long", "timestamp-nanos")
    table, _ = column_x(["null", nanos], 1999, None, -1, 5000)
    assert table["x"].cast(INT).to_pylist() == [1, None, -1, 5]
    assert table["x nanos"].to_pylist() == [999, None, 999, None]
    table, _ = column_x(array(nanos), [1000, 1002], [])
    assert table["x nanos"].to_pylist() == [[None, 2], []]
    zoned = connect("string", "io.debezium.time.ZonedTimestamp")
    table, _ = column_x(zoned, "1969-12-31T23:59:59.999999123Z")
    assert (table["x"].cast(INT)[0].as_py(), table["x nanos"][0].as_py()) == (-1, 123)


def test_a_union_of_several_types_is_a_struct_with_one_member_set():
    card = record(field("last4", "string"), name="pay.Card")
    union = ["null", "int", "long", "string", card]
    table, _ = column_x(union, ("int", 1), ("long", 2), "a", ("pay.Card", {"last4": "1"}), None)
    blank = {"long": None, "string": None, "Card": None}
    members = [{"long": 1}, {"long": 2}, {"string": "a"}, {"Card": {"last4": "1"}}]
    assert table["x"].to_pylist() == [*(blank | each for each in members), None]


@pytest.mark.parametrize(
    ("union", "names"),
    [
        ([logical("int", "date"), "long"], ["int", "long"]),
        (["int", logical("long", "timestamp-millis")], ["int", "long"]),
        ([fixed(1, "a.Id"), fixed(2, "b.Id")], ["a.Id", "b.Id"]),
        (["int", fixed(1, "a.long")], ["int", "long"]),
    ],
)
def test_branches_of_different_types_never_share_a_member(union, names):
    table, _ = column_x(union)
    assert [each.name for each in table["x"].type] == names


def test_a_type_inside_itself_is_json_text():
    node = record(field("at", logical("int", "date")), field("next", ["null", "Node"]), name="Node")
    last = {"at": 2, "next": None}
    table, _ = decoded(node, {"at": 0, "next": {"at": 1, "next": last}}, last)
    text = '{"at":"1970-01-02","next":{"at":"1970-01-03","next":null}}'
    assert table["next"].to_pylist() == [text, None]
    too_deep = b"\0\2" * 500 + b"\0\0"
    table, reasons = decode_payloads(source(node), [too_deep, b"\0\0"])
    assert len(table) == 1 and "nested too deeply" in reasons[0]


def test_what_is_deeper_than_columns_go_is_json_text():
    schema, value, expected = "int", 7, "[[7]]"
    for depth in range(21):
        schema, value = array(schema), [value]
        expected = [expected] if depth >= 2 else expected
    assert column_x(schema, value)[0]["x"].to_pylist() == [expected]


@pytest.mark.parametrize(
    ("schema", "payload", "value"),
    [("string", b"\2a", "a"), ("bytes", b"\2a", b"\2a"), (array("int"), b"\2\4\0", [2])],
)
def test_a_type_that_is_no_record_is_the_column_value(schema, payload, value):
    assert decode_payloads(source(schema), [payload])[0].to_pylist() == [{"value": value}]


def test_a_damaged_record_is_rejected_with_its_field():
    schema = record(field("id", "int"), field("name", "string"))
    table, reasons = decode_payloads(source(schema), [b"\2\2a", b"\4\2\xff", b"\6\0", b"\6\0\0"])
    assert table.to_pylist() == [{"id": 1, "name": "a"}, {"id": 3, "name": ""}]
    assert reasons == {
        1: "Field 'name': the string is not UTF-8",
        3: "The Avro record: its value ends with 1 of 3 bytes left over",
    }


@pytest.mark.parametrize(
    ("items", "item", "count"),
    [
        ("null", None, 60_000),
        (["null", record(*(field(f"f{n}", "long") for n in range(500)), name="Wide")], None, 100),
        (enum("A" * 100_000), "A" * 100_000, 2),
    ],
    ids=["nulls", "wide", "long name"],
)
def test_a_few_bytes_cannot_take_much_memory(items, item, count):
    table, reasons = column_x(array(items), [item] * count, [])
    assert len(table) == 1 and reasons[0].startswith("Field 'x': its items would take more than")


def test_a_few_bytes_cannot_give_much_json_text():
    node = record(field("nulls", array("null")), field("next", ["null", "Node"]), name="Node")
    long, short = ({"nulls": [], "next": {"nulls": [None] * n, "next": None}} for n in (60_000, 9))
    table, reasons = decoded(node, long, short)
    assert len(table) == 1 and reasons[0].startswith("Field 'next': its items would take more than")


def test_a_schema_whose_fields_double_with_each_type_is_refused():
    schema = record(field("a", "int"), name="T0")
    for n in range(1, 60):
        schema = record(field("a", schema), field("b", f"T{n - 1}"), name=f"T{n}")
    with pytest.raises(InvalidSchemaError, match="more than 10000 fields"):
        decode_payloads(source(schema), [b""])

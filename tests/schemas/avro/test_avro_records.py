import io
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest

from kbroker.schemas.schema import InvalidRecordError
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

DATE, MILLIS = logical("int", "date"), logical("long", "timestamp-millis")
AN_ID = "123e4567-e89b-12d3-a456-426614174000"


def holding(field_type):
    return record(field("value", field_type))


def written(field_type, datum):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, holding(field_type), {"value": datum})
    return output.getvalue()


@pytest.mark.parametrize(
    ("field_type", "datum", "as_json"),
    [
        ("bytes", b"\xff\0", "/wA="),
        (fixed(2), b"\xff\0", "/wA="),
        ("long", 2**63 - 1, 2**63 - 1),
        ("float", 0.1, 0.1),
        ("double", float("-inf"), "-Infinity"),
        ("float", float("nan"), "NaN"),
        (decimal(6, 2), Decimal("-12.50"), "-12.50"),
        (decimal(40, 38), Decimal("1." + "0" * 37 + "1"), "1." + "0" * 37 + "1"),
        (decimal(12, 10), Decimal("1E-10"), "0.0000000001"),
        (fixed(4, logicalType="decimal", precision=6, scale=1), Decimal("-0.1"), "-0.1"),
        (logical("bytes", "unknown"), b"\1", "AQ=="),
        (logical("string", "uuid"), UUID(AN_ID), AN_ID),
        (DATE, date(2024, 2, 29), "2024-02-29"),
        (DATE, 2**31 - 1, "+5881580-07-11"),
        (DATE, -719_529, "-0001-12-31"),
        (MILLIS, datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC), "1969-12-31T23:59:59.999Z"),
        (MILLIS, 2**63 - 1, "+292278994-08-17T07:12:55.807Z"),
        (logical("long", "timestamp-nanos"), 1, "1970-01-01T00:00:00.000000001Z"),
        (logical("long", "local-timestamp-micros"), 1, "1970-01-01T00:00:00.000001"),
        (logical("int", "time-millis"), time(13, 5, 1, 2000), "13:05:01.002"),
        (logical("int", "time-millis"), -1, -1),
        (["null", "string"], "x", "x"),
        (["double", "long"], ("long", 1), 1),
        (["string", "bytes"], b"abc", {"bytes": "YWJj"}),
        (["int", "long"], ("long", 1), {"long": 1}),
        (["string", map_of("string")], {"string": "x"}, {"string": "x"}),
        ([record(name="A"), record(name="b.B")], ("b.B", {}), {"b.B": {}}),
    ],
)
def test_the_json_form_loses_nothing(field_type, datum, as_json):
    schema, payload = parsed(holding(field_type)), written(field_type, datum)
    assert schema.decode(payload) == {"value": as_json}
    assert schema.encode({"value": as_json}) == payload


@pytest.mark.parametrize(
    ("field_type", "typed", "meant"),
    [
        (["null", "string"], {"string": "x"}, "x"),
        (["null", record(field("a", "int"), name="x.In")], {"x.In": {"a": 1}}, {"a": 1}),
        (["null", map_of("int")], {"map": {"a": 1}}, {"a": 1}),
        (["float", "double"], 0.123456789012, 0.123456789012),
        (MILLIS, 1000, "1970-01-01T00:00:01.000Z"),
        (MILLIS, "1970-01-01T01:30:01+01:30", "1970-01-01T00:00:01.000Z"),
        (decimal(6, 2), 12.5, "12.50"),
        ("double", 3, 3.0),
    ],
)
def test_other_exact_spellings_are_accepted(field_type, typed, meant):
    schema = parsed(holding(field_type))
    assert schema.decode(schema.encode({"value": typed})) == {"value": meant}


def test_a_missing_field_takes_its_default():
    schema = parsed(
        record(
            field("a", ["null", "bytes"], default="\xff"),
            field("b", record(field("c", enum("X", "Y"), default="Y"), name="In"), default={}),
            field("d", map_of(array(DATE)), default={"k": [1]}),
        )
    )
    expected = {"a": "/w==", "b": {"c": "Y"}, "d": {"k": ["1970-01-02"]}}
    assert schema.decode(schema.encode({})) == expected


def test_a_schema_of_only_bytes_has_no_length():
    assert parsed("bytes").encode("YWJj") == b"abc"
    assert parsed("bytes").decode(b"abc") == "YWJj"


def test_names_that_another_registry_allowed_still_encode():
    schema = parsed(record(field("a-b", enum("1", "2")), namespace="my-shop"), is_new=False)
    assert schema.encode({"a-b": "2"}) == b"\2"


@pytest.mark.parametrize(
    ("field_type", "value", "cause"),
    [
        ("int", True, "true is not a whole number"),
        ("int", 1.0, "not a whole number"),
        ("int", "1", "not a whole number"),
        ("int", 2**31, "out of range"),
        ("long", 2**63, "out of range"),
        ("boolean", 1, "not true or false"),
        ("double", False, "not a number"),
        ("double", 2**53 + 1, "would be rounded"),
        ("double", float("inf"), "out of range"),
        ("float", 1e39, "out of range"),
        ("float", 1e-60, "out of range"),
        ("string", 1, "not a string"),
        ("string", "\ud800", "surrogate"),
        ("null", 0, "not null"),
        ("bytes", "not base64!", "not base64"),
        (fixed(2), "YWJj", "has 3 bytes"),
        (enum("A", default="A"), "B", "not a symbol of Suit"),
        (array("int"), "12", "not an array"),
        (array(map_of("int")), [{}, {"k": None}], r"value\[1\]\.k': null"),
        (decimal(4, 2), "1.234", "more than 2 digits after"),
        (decimal(4, 2), "100", "more than 2 digits before"),
        (decimal(4, 2), "NaN", "not a decimal"),
        (decimal(30, 0), 1.2345678901234567e19, "write it as a string"),
        (logical("string", "uuid"), "x", "not a UUID"),
        (DATE, "2023-02-29", "not a day"),
        (MILLIS, "2024-01-01T00:00:00", "such as"),
        (MILLIS, "2024-01-01T00:00:00.0001Z", "more precise"),
        (["null", "int"], "x", "not a whole number"),
        (["null", "int"], {"int": "x"}, "not a whole number"),
        (["null", "int"], [], r"no branch of the union \[null, int\]"),
        (record(name="In"), {"typo": 1}, "value.typo': In has no such field"),
        (record(field("a", ["null", "int"]), name="In"), {}, "value.a': it is missing"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_field(field_type, value, cause):
    with pytest.raises(InvalidRecordError, match=cause) as refusal:
        parsed(holding(field_type)).encode({"value": value})
    assert str(refusal.value).startswith("Field 'value")


@pytest.mark.parametrize("method", ["validate", "decode"])
@pytest.mark.parametrize(
    ("field_type", "payload", "cause"),
    [
        ("int", b"\2\0", "1 of 2 bytes left over"),
        ("int", b"\x80", "bytes end before"),
        ("int", written("long", 2**31), "out of range"),
        ("long", b"\xff" * 9 + b"\2", "out of range"),
        ("long", b"\x80" * 10 + b"\0", "longer than 10 bytes"),
        ("boolean", b"\2", "not a boolean"),
        ("string", b"\2\xff", "not UTF-8"),
        ("string", b"\1", "negative"),
        ("bytes", written("long", 2**60), "bytes end before"),
        (enum("A", "B"), b"\4", "no symbol with the index 2"),
        (enum("A", "B"), b"\1", "no symbol with the index -1"),
        (["int", "null"], b"\1", "no branch with the index -1"),
        (array("null"), written("long", 2**40) + b"\0", "too many values"),
        (array(array("null")), b"\6" + (written("long", 30_000) + b"\0") * 3 + b"\0", "too many"),
        (array("int"), b"\1\4\2\0", "size that it declares"),
        (map_of("null"), b"\4\2a\2a\0", "key twice"),
        (decimal(4, 2), written("bytes", b"\1" * 2000), "more than 2000 digits"),
        (["null", "Order"], b"\2" * 5000 + b"\0", "nested too deeply"),
        ("Order", b"", "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bytes_that_are_not_a_record_are_refused(method, field_type, payload, cause):
    with pytest.raises(InvalidRecordError, match=cause):
        getattr(parsed(holding(field_type)), method)(payload)


def test_a_block_may_declare_its_size():
    assert parsed(array("int")).decode(b"\3\4\2\4\2\6\0") == [1, 2, 3]


def test_a_long_chain_of_unions_whose_branches_look_alike_inverts():
    link = ["null", "A", "B"]
    second = record(field("next", link), field("tag", "string"), name="B")
    schema = parsed([record(field("next", link), field("tag", "int"), name="A"), second])
    value = None
    for _ in range(150):
        value = {"next": value, "tag": "b"}
    assert schema.decode(schema.encode(value)) == value

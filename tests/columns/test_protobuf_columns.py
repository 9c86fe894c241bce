"""Protobuf's types as columns."""

import json
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from kbroker.columns.typed import decode_payloads
from kbroker.schemas.formats import parse
from kbroker.schemas.schema import InvalidRecordError, SchemaSource, SchemaType

INT, DOUBLE, TEXT, WHOLE = pa.int64(), pa.float64(), pa.string(), pa.decimal128(38, 0)
SCALE_2 = '[(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}]'
# Each field's declaration, a value in Protobuf's JSON, its column, and its value there when it is
# set and when it is not.
TYPES = [
    ("sint32 a = 1", -5, INT, -5, 0),
    ("uint32 b = 2", 2**32 - 1, INT, 2**32 - 1, 0),
    ("uint64 c = 3", str(2**64 - 1), WHOLE, 2**64 - 1, 0),
    ("fixed64 d = 4", str(2**63), WHOLE, 2**63, 0),
    ("float e = 5", 0.1, DOUBLE, 0.10000000149011612, 0),
    ("bytes f = 6", "/w==", pa.binary(), b"\xff", b""),
    ("optional int64 g = 7", "0", INT, 0, None),
    ("State h = 8", "DONE", TEXT, "DONE", "NEW"),
    ("State i = 9", 7, TEXT, "7", "NEW"),
    ("repeated bool j = 10", [True], pa.list_(pa.bool_()), [True], []),
    (
        "map<int32, State> k = 11",
        {"2": 1, "1": 0},
        pa.map_(INT, TEXT),
        [(1, "NEW"), (2, "DONE")],
        [],
    ),
    ("google.protobuf.StringValue l = 12", "", TEXT, "", None),
    ("google.protobuf.UInt64Value m = 13", str(2**63), WHOLE, 2**63, None),
    (
        "google.protobuf.Timestamp n = 14",
        "1969-12-31T23:59:59.000002Z",
        pa.timestamp("us", "UTC"),
        datetime(1969, 12, 31, 23, 59, 59, 2, UTC),
        None,
    ),
    ("google.protobuf.Duration o = 15", "-1.5s", pa.decimal128(38, 9), Decimal("-1.5"), None),
    (
        "google.type.Date p = 16",
        {"year": 1, "month": 2, "day": 3},
        pa.date32(),
        date(1, 2, 3),
        None,
    ),
    ("google.type.TimeOfDay q = 17", {"hours": 9, "nanos": 1}, TEXT, "09:00:00.000000001", None),
    ("confluent.type.Decimal r = 18", {"value": "/w==", "scale": 3}, TEXT, "-0.001", None),
    (
        f"confluent.type.Decimal s = 19 {SCALE_2}",
        {"value": "BQ==", "scale": 1},
        pa.decimal128(38, 2),
        Decimal("0.50"),
        None,
    ),
    ("google.protobuf.Struct t = 20", {"a": ["é"]}, TEXT, '{"a":["é"]}', None),
    (
        "google.protobuf.Empty u = 21",
        {},
        pa.struct([("_empty", pa.bool_())]),
        {"_empty": True},
        None,
    ),
    (
        "Line v = 22",
        {},
        pa.struct([("count", INT), ("next", TEXT)]),
        {"count": 0, "next": None},
        None,
    ),
]
SHARED = """import "confluent/meta.proto";
enum State { option allow_alias = true; NEW = 0; DONE = 1; OVER = 1; }
"""
LINE = "message Line { int32 count = 1; Line next = 2; }"
LEGACY = """message A {
  required int32 id = 1; optional string s = 2; optional E e = 3 [default = TWO];
  map<string, string> m = 4; repeated sint64 r = 5; oneof o { bool p = 6; B q = 7; }
  repeated group G = 8 { required uint64 u = 1; } repeated E packed = 10 [packed = true];
  extensions 9;
}
message B { required bytes b = 1; }
extend A { optional int32 more = 9; }
enum E { ONE = 1; TWO = 2; }
"""


def proto(text, syntax="proto3"):
    return SchemaSource(SchemaType.PROTOBUF, f'syntax = "{syntax}";\n{text}')


ALL = proto(f"{SHARED} message All {{ {'; '.join(each[0] for each in TYPES)}; }} {LINE}")


def decoded(source, *values):
    payloads = [each if type(each) is bytes else parse(source).encode(each) for each in values]
    table, reasons = decode_payloads(source, payloads)
    table.validate(full=True)
    return table, reasons


@pytest.mark.parametrize("case", TYPES, ids=[each[0] for each in TYPES])
def test_a_field_has_its_column_when_it_is_set_and_when_it_is_not(case):
    declaration, value, column_type, when_set, when_unset = case
    name = declaration.partition(" =")[0][-1]
    table, reasons = decoded(ALL, {}, {name: value}, {})
    assert (table[name].type, reasons) == (column_type, {})
    assert table[name].to_pylist() == [when_unset, when_set, when_unset]


def test_a_message_inside_itself_is_json_text():
    table, _ = decoded(ALL, {"v": {"next": {"next": {"count": 2}}}})
    assert json.loads(table["v"][0]["next"].as_py()) == {"count": 0, "next": {"count": 2}}


def test_nanoseconds_get_a_column_of_their_own_once_a_timestamp_has_them():
    table, _ = decoded(ALL, {"n": "1969-12-31T23:59:59.999999123Z"}, {})
    assert table["n"].cast(INT).to_pylist() == [-1, None]
    assert table["n nanos"].to_pylist() == [123, None]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"p": {"month": 2, "day": 3}}, "Field 'p': 0-2-3 is not a day"),
        ({"q": {"hours": 25}}, "Field 'q': 25:00:00.000000000 is not a time"),
        (
            {"s": {"value": "BQ==", "scale": 3}},
            "Field 's': the decimal has more than 2 digits after",
        ),
        ({"s": {"value": "BQ==", "scale": -40}}, "Field 's': the decimal has more than 38 digits"),
        ({"s": {"value": "BQ==", "scale": -(2**31)}}, "Field 's': the decimal has more than 2000"),
        ({"r": {"value": "BQ==", "scale": 2**31 - 1}}, "Field 'r': the decimal has more than 2000"),
        (
            b"\0\x72\x0a\x08" + b"\xff" * 8 + b"\x7f",
            "Field 'n': 9223372036854775807 as a timestamp",
        ),
        (b"\0\x72\x06\x10\xff\xff\xff\xff\x07", "Field 'n': 2147483647 nanoseconds are not"),
        (b"\0\xf8\x07\x01", "All has no field with the number 127"),
        (b"\2\x0a", "the schema has no message at the indexes [5]"),
        (b"", "the record's message indexes are cut off"),
    ],
)
def test_a_record_is_rejected_alone_with_its_reason(value, reason):
    table, reasons = decoded(ALL, {"a": 1}, value, {"a": 2})
    assert table["a"].to_pylist() == [1, 2]
    assert list(reasons) == [1] and reasons[1].startswith(reason)


def test_the_messages_of_one_schema_share_columns_by_name_and_keep_their_order():
    source = proto("""message Order { int32 id = 1; int64 total = 2; message Note { bool id = 1; } }
                      message Refund { string why = 1; int64 id = 2; }""")
    encode = parse(source).encode
    order, refund = encode({"id": 1, "total": 5}), encode({"why": "x", "id": 2}, "Refund")
    table, reasons = decoded(source, order, refund, encode({}, "Order.Note"), order, b"\2\0\x08\3")
    assert table.to_pydict() == {
        "id": [1, 2, 1, 3],
        "total": [5, None, 5, 0],
        "why": [None, "x", None, None],
    }
    assert reasons == {2: "the field 'id' holds bool, and its column is int64"}


def test_a_field_that_hides_a_method_of_the_library_is_named_in_the_reason():
    source = proto("message M { int32 ByteSize = 1; } message N { int32 from = 1; }")
    table, reasons = decoded(source, b"\0\x08\1", b"\2\2\x08\3")
    assert table.to_pylist() == [{"from": 3}]
    assert reasons == {0: "the protobuf library cannot read the field M.ByteSize"}


@pytest.mark.parametrize(
    "text",
    ["message M { repeated W x = 1; } message W { %s }", "message M { repeated M x = 1; %s }"],
)
def test_a_few_bytes_cannot_take_much_memory(text):
    source = proto(text % " ".join(f"int64 f{n} = {n};" for n in range(2, 500)))
    table, reasons = decoded(source, {"x": [{}] * 100}, {"x": [{}]})
    assert len(table) == 1 and reasons[0].startswith("Field 'M.x': its items would take more than")


def as_json(value):
    """A row of `LEGACY` in Protobuf's JSON mapping."""
    if isinstance(value, dict):
        kept = {name: each for name, each in value.items() if each is not None}
        spelled = {"m": dict, "r": lambda items: list(map(str, items)), "u": str}
        return {
            "[more]" if name == "more" else name: spelled.get(name, as_json)(each)
            for name, each in kept.items()
        }
    if isinstance(value, list):
        return list(map(as_json, value))
    return b64encode(value).decode() if isinstance(value, bytes) else value


def test_verdicts_and_values_are_those_of_the_strict_reader():
    source, random = proto(LEGACY, "proto2"), Random(1)
    strict = parse(source)
    members = {"s": "é", "e": "ONE", "m": {"a": "b", "c": ""}, "r": ["-1", "5"], "[more]": 3}
    members |= {"g": [{"u": "9"}], "packed": ["TWO"]}
    payloads = []
    for _ in range(3000):
        value = dict(random.sample(list(members.items()), random.randint(0, 4)))
        oneof = random.choice([{}, {"p": False}, {"q": {"b": "AA=="}}])
        payload = strict.encode({"id": random.randint(-1, 200)} | value | oneof)
        at = random.randint(1, len(payload))
        odd = random.choice([b"", random.randbytes(1), random.randbytes(1), payload[1:]])
        payloads.append(payload[:at] + odd + payload[at + random.randint(0, 1) :])
    expected, refused = [], set()
    for index, payload in enumerate(payloads):
        try:
            expected.append(strict.decode(payload))
        except InvalidRecordError:
            refused.add(index)
    table, reasons = decoded(source, *payloads)
    assert set(reasons) == refused and 1000 < len(refused) < 2200
    assert as_json(table.to_pylist()) == expected
    # Among valid records alone, the library parses many in one call.
    valid = [each for index, each in enumerate(payloads) if index not in refused]
    assert decoded(source, *valid) == (table, {})
    for index in sorted(refused)[:150]:
        assert decoded(source, valid[0], payloads[index], valid[1])[1] == {1: reasons[index]}

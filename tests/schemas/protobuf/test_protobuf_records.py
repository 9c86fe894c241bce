import json
import random
import re
from contextlib import suppress

import pytest
from google.protobuf.any_pb2 import Any

from kbroker.schemas.schema import InvalidRecordError
from tests.schemas.protobuf.support import proto2, proto3

ORDER = """package shop;
import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
message Order {
  int64 order_id = 1; bytes raw = 2; State state = 3; double total = 4; float share = 5;
  map<string, Line> lines = 6; google.protobuf.Timestamp at = 7; google.protobuf.Any extra = 8;
  optional string note = 9; Order parent = 10;
  message Line { int32 count = 1; }
}
message Refund { string reason = 1; }
enum State { NEW = 0; DONE = 1; }
"""
EMPTY_ORDER = {"order_id": "0", "raw": "", "state": "NEW", "total": 0, "share": 0, "lines": {}}
FULL_ORDER = {
    "order_id": str(2**63 - 1),
    "raw": "/wA=",
    "state": "DONE",
    "total": "NaN",
    "share": 0.1,
    "lines": {"a": {"count": 0}},
    "at": "2024-01-02T03:04:05.000000006Z",
    "extra": {"@type": "x/shop.Refund", "reason": "é"},
    "note": "",
}
LEGACY = """message A {
  required int32 id = 1; optional string s = 2; optional E e = 3; map<string, string> m = 4;
  extensions 9;
}
extend A { optional int32 more = 9; }
enum E { ONE = 1; }
"""


def with_any(type_url, value):
    content = Any(type_url=type_url, value=value).SerializeToString()
    return b"\0\x42" + bytes([len(content)]) + content


def test_a_record_is_json_with_proto_names_and_default_values():
    schema = proto3(ORDER)
    assert schema.decode(b"\0") == EMPTY_ORDER
    assert schema.decode(b"\0\x08\x07") == EMPTY_ORDER | {"order_id": "7"}
    decoded = schema.decode(schema.encode(FULL_ORDER))
    assert json.loads(json.dumps(decoded, allow_nan=False)) == FULL_ORDER


@pytest.mark.parametrize(
    ("name", "value", "payload"),
    [
        ("Refund", {"reason": "x"}, b"\x02\x02\n\x01x"),
        ("shop.Order.Line", {"count": 3}, b"\x04\x00\x00\x08\x03"),
    ],
)
def test_indexes_choose_the_message_and_do_not_count_maps(name, value, payload):
    assert proto3(ORDER).encode(value, name) == payload
    assert proto3(ORDER).decode(payload) == value


def test_a_file_that_only_exports_another_has_its_messages():
    schema = proto3('import public "o.proto";', ("o.proto", f'syntax = "proto3"; {ORDER}'))
    assert schema.decode(b"\x02\x02") == {"reason": ""}


def test_extensions_are_shown():
    assert proto2(LEGACY).decode(b"\0\x08\x01\x48\x02") == {"id": 1, "m": {}, "[more]": 2}
    assert proto2(LEGACY).encode({"id": 1, "[more]": 2}) == b"\0\x08\x01\x48\x02"


def test_an_any_of_a_foreign_type_shows_its_bytes():
    payload = with_any("x/other.Type", b"\x08\x01")
    value = proto3(ORDER).decode(payload)
    assert value["extra"] == {"@type": "x/other.Type", "value": "CAE="}
    assert proto3(ORDER).encode(value) == payload


@pytest.mark.parametrize(
    ("payload", "error"),
    [
        (b"", "indexes are cut off"),
        (b"\x04\x00", "indexes are cut off"),
        (b"\xff" * 9, "malformed"),
        (b"\x01", "claims to have -1"),
        (b"\xfe\xff\x03", "claims to have 32767"),
        (b"\x02\x02", "no message at the indexes [1]"),
        (b"\x02\x01", "no message at the indexes [-1]"),
        (b"\x04\x00\x00", "no message at the indexes [0, 0]"),
        (b"\0", "A lacks required fields: id"),
        (b"\0\x08", "Error parsing"),
        (b"\0\x08\x01\x78\x01", "A has no field with the number 15"),
        (b"\0\x08\x01\x10\x01", "field A.s holds a value that its type does not have"),
        (b"\0\x08\x01\x18\x05", "field A.e holds a value that its type does not have"),
    ],
)
def test_bytes_that_are_not_a_record_are_refused(payload, error):
    for read in (proto2(LEGACY).validate, proto2(LEGACY).decode):
        with pytest.raises(InvalidRecordError, match=re.escape(error)):
            read(payload)


def test_a_required_field_that_is_missing_behind_a_map_is_named():
    schema = proto2("""message A { map<string, string> m = 1; optional B b = 2; }
                       message B { required int32 id = 1; }""")
    with pytest.raises(InvalidRecordError, match="B lacks required fields: id"):
        schema.validate(b"\0\x0a\x06\x0a\x01a\x12\x01b\x12\0")


@pytest.mark.parametrize(
    "payload",
    [b"\0\x52\x02\x78\x01", b"\0\x32\x04\x12\x02\x78\x01", with_any("x/shop.Refund", b"\x78\x01")],
)
def test_an_unknown_field_is_not_dropped_at_any_depth(payload):
    with pytest.raises(InvalidRecordError, match="has no field with the number 15"):
        proto3(ORDER).decode(payload)


@pytest.mark.parametrize("field", [b"\x12\x01\xff", b"\x22\x03\x12\x01\xff", b"\x22\x03\n\x01\xff"])
def test_a_proto2_string_that_is_not_utf8_is_not_shown_as_other_text(field):
    with pytest.raises(InvalidRecordError, match="is not UTF-8"):
        proto2(LEGACY).decode(b"\0\x08\x01" + field)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("missing", 1),
        ("orderId", 2),
        ("order_id", 2**63),
        ("order_id", "9007199254740993.0"),
        ("raw", "not base64!"),
        ("state", 1.5),
        ("state", 2**40),
        ("state", "LOST"),
        ("total", True),
        ("total", 10**400),
        ("share", "1e40"),
        ("parent", []),
        ("lines", {"a": ""}),
        ("at", 5),
        ("extra", {"@type": "x/other.Type", "a": 1}),
        ("extra", {"@type": 5, "value": ""}),
        ("extra", {"@type": "x/shop.Order", "state": 1.5}),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_its_fields_name(field, value):
    with pytest.raises(InvalidRecordError, match=field):
        proto3(ORDER).encode({"order_id": 1} | {field: value})


def test_encoding_needs_a_message_and_its_required_fields():
    with pytest.raises(InvalidRecordError, match="no message named 'B'"):
        proto2(LEGACY).encode({}, "B")
    with pytest.raises(InvalidRecordError, match="lacks required fields: id"):
        proto2(LEGACY).encode({})
    with pytest.raises(InvalidRecordError, match="has no message"):
        proto3("enum E { A = 0; }").encode({})


def test_a_damaged_record_is_refused_or_survives_a_round_trip():
    schema, rng = proto3(ORDER), random.Random(0)
    decoded = []
    for _ in range(2000):
        payload = bytearray(schema.encode(FULL_ORDER))
        payload[rng.randrange(1, len(payload))] = rng.randrange(256)
        with suppress(InvalidRecordError):
            decoded.append(schema.decode(bytes(payload)))
    assert 200 < len(decoded) < 1800
    for value in json.loads(json.dumps(decoded)):
        assert schema.decode(schema.encode(value)) == value

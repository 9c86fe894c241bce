"""Connect's JSON envelope gives its payload's fields, in the types that its schema names."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from kbroker.columns.decoder import RecordDecoder
from tests.support.change_events import enveloped, struct
from tests.support.raw_records import outcomes, raw_batch

PRICE = {
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
DAY = {"type": "int32", "name": "io.debezium.time.Date"}
ZONED = {"type": "string", "name": "io.debezium.time.ZonedTimestamp"}
DAYS = {"type": "array", "items": DAY}
BY_NAME = {"type": "map", "keys": {"type": "string"}, "values": {"type": "int32"}}
BY_NUMBER = {"type": "map", "keys": {"type": "int32"}, "values": {"type": "string"}}


def decode(*values):
    return outcomes(RecordDecoder(None).decode(raw_batch(values), pa.schema([]), evolve=True))


@pytest.mark.parametrize(
    ("schema", "written", "expected"),
    [
        ("int16", 7, 7),
        ("double", "-Infinity", float("-inf")),
        ("double", 0.1, 0.1),
        ("bytes", "AP8=", b"\0\xff"),
        (PRICE, "BOI=", Decimal("12.50")),
        (PRICE, -12.5, Decimal("-12.50")),
        (DAY, 18263, date(2020, 1, 2)),
        (ZONED, "2020-01-02T03:04:05.123456+02:00", datetime(2020, 1, 2, 1, 4, 5, 123456, UTC)),
        (DAYS, [None, 1], [None, date(1970, 1, 2)]),
        (BY_NAME, {"a": 1}, [("a", 1)]),
        (BY_NUMBER, [[1, "a"]], [{"key": 1, "value": "a"}]),
        (struct(day=DAY), {"day": 0}, {"day": date(1970, 1, 1)}),
    ],
)
def test_types(schema, written, expected):
    values = [enveloped(struct(v=schema), {"v": each}) for each in (None, written)]
    spaced = json.dumps(json.loads(values[1])).encode()
    assert decode(*values, spaced) == [{"v": None}, {"v": expected}, {"v": expected}]


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ("int64", 2**63),
        ("int64", True),
        ("int64", 1.5),
        ("double", 2**53 + 1),
        ("string", "\ud800"),
        ("bytes", "not base64"),
        (PRICE, 0.001),
        (DAY, 2**31 - 1),
        (DAYS, {"a": 1}),
        (BY_NUMBER, [[1]]),
        (struct(a="int8"), {"b": 1}),
    ],
)
def test_only_the_value_that_does_not_fit_is_rejected(schema, written):
    bad, good = decode(*(enveloped(struct(v=schema), {"v": each}) for each in (written, None)))
    assert bad.startswith("the field 'v")
    assert good == {"v": None}


def test_an_unknown_type_is_rejected():
    [reason] = decode(enveloped(struct(v="int128"), {"v": 1}))
    assert "int128" in reason


def test_a_record_that_only_resembles_the_envelope_keeps_its_fields():
    record = {"schema": struct(a="int8"), "payload": {"a": 1}, "id": 5}
    assert decode(json.dumps(record, separators=(",", ":")).encode()) == [record]
    assert decode(b'{"schema":"v1","payload":{"a":1}}') == [{"schema": "v1", "payload": {"a": 1}}]

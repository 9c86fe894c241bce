"""A topic's schema changes, and each record keeps its values."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.evolution import conform
from kbroker.schemas.formats import parse
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.schemas.avro.examples import decimal, field, logical, record, source
from tests.support.raw_records import outcomes, raw_batch


@pytest.fixture(scope="module")
def registry():
    with EmbeddedBroker() as broker:
        yield SchemaRegistryClient(broker.schema_registry_url)


def avro(**fields):
    return source(record(*(field(name, kind) for name, kind in fields.items())))


def protobuf(fields):
    return SchemaSource(SchemaType.PROTOBUF, f'syntax = "proto3"; message Order {{ {fields} }}')


def json_schema(**fields):
    properties = {name: {"type": kind} for name, kind in fields.items()}
    return SchemaSource(SchemaType.JSON, json.dumps({"type": "object", "properties": properties}))


def rows_of(registry, *records):
    """They are the same whether the records come in one batch, or each in its own."""
    values = []
    for schema, value in records:
        schema_id, _ = registry.register(f"orders-{abs(hash(schema))}", schema)
        values.append(frame(schema_id, parse(schema).encode(value)))
    decoder, columns, single = RecordDecoder(registry), pa.schema([]), []
    together = decoder.decode(raw_batch(values), columns, evolve=True)
    for offset, value in enumerate(values):
        single.append(decoder.decode(raw_batch([value], offset), columns, evolve=True))
        columns = single[-1].columns
    single = [each._replace(rows=conform(each.rows, columns)) for each in single]
    assert [row for each in single for row in outcomes(each)] == outcomes(together)
    assert decoder.decode(raw_batch(values), columns, evolve=False) == together
    return outcomes(together)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (avro(id="int", total="int"), avro(id="int", discount="int", total="int")),
        (
            protobuf("int32 id = 1; int32 total = 2;"),
            protobuf("int32 id = 1; int32 discount = 3; int32 total = 2;"),
        ),
        (
            json_schema(id="integer", total="integer"),
            json_schema(id="integer", discount="integer", total="integer"),
        ),
    ],
    ids=["avro", "protobuf", "json"],
)
def test_a_field_in_the_middle_may_come_and_go(registry, old, new):
    short, long = {"id": 1, "total": 10}, {"id": 2, "discount": 50, "total": 2000}
    padded = short | {"discount": None}
    assert rows_of(registry, (old, short), (new, long), (old, short)) == [padded, long, padded]
    assert rows_of(registry, (new, long), (old, short)) == [long, padded]


@pytest.mark.parametrize(
    ("old", "first", "new", "second", "expected"),
    [
        ("int", 1, "long", 2**60, [1, 2**60]),
        ("float", 0.5, "double", 0.1, [0.5, 0.1]),
        ("long", 2**53, "double", 0.5, [2.0**53, 0.5]),
        ("null", None, ["null", "long"], 1, [None, 1]),
        ("string", "a", ["null", "string"], None, ["a", None]),
        (decimal(3, 2), "1.25", decimal(30, 2), 10**27, [Decimal("1.25"), 10**27]),
        (decimal(3, 2), "1.25", decimal(4, 3), "1.250", [Decimal("1.25")] * 2),
        (
            ["int", "string"],
            1,
            ["long", "string", "boolean"],
            True,
            [
                {"long": 1, "string": None, "boolean": None},
                {"long": None, "string": None, "boolean": True},
            ],
        ),
    ],
)
def test_an_avro_type_may_widen(registry, old, first, new, second, expected):
    records = (
        (avro(id="int", x=old), {"id": 1, "x": first}),
        (avro(id="int", x=new), {"id": 2, "x": second}),
    )
    assert [row["x"] for row in rows_of(registry, *records)] == expected


@pytest.mark.parametrize(
    ("old", "first", "new", "second"),
    [
        (decimal(3, 2), "1.25", decimal(4, 3), "1.255"),
        (logical("long", "timestamp-millis"), 1, logical("long", "local-timestamp-millis"), 1),
        ("long", 1, logical("long", "timestamp-micros"), 1),
    ],
)
def test_a_change_that_would_alter_a_value_rejects_its_record(registry, old, first, new, second):
    kept, reason = rows_of(registry, (avro(x=old), {"x": first}), (avro(x=new), {"x": second}))
    assert list(kept) == ["x"] and reason.startswith("the field 'x' holds ")


def test_the_nanoseconds_of_a_timestamp_never_share_a_column_with_a_field(registry):
    schema = protobuf("google.protobuf.Timestamp at = 1; int32 at_nanos = 2;")
    whole, fine = {"at": "1970-01-01T00:00:00Z"}, {"at": "1970-01-01T00:00:00.000000007Z"}
    rows = rows_of(registry, (schema, whole), (schema, fine | {"at_nanos": 1}))
    assert [(row["at_nanos"], row["at_nanos_2"]) for row in rows] == [(0, None), (1, 7)]

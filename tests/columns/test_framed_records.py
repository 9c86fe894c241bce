"""Records that name their schemas, mixed with each other and with plain JSON."""

import io
import json
import pickle
import socket
from uuid import UUID

import fastavro
import pyarrow as pa
import pytest

from kbroker.client.registry_connection import RegistryClientError
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.decoder import RecordDecoder
from kbroker.errors import KbrokerError
from kbroker.schemas.framing import VALUE_ID_HEADER, frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.support.raw_records import outcomes, raw_batch
from tests.support.schema_records import avro_record

NONE = pa.schema([])


@pytest.fixture(scope="module")
def registry():
    with EmbeddedBroker() as broker:
        yield SchemaRegistryClient(broker.schema_registry_url)


def avro(registry, record, subject=None, **fields):
    """Each schema has a subject of its own, so that none needs to be compatible."""
    text = avro_record("Order", **fields)
    subject = subject or f"orders-{'_'.join(f'{name}_{kind}' for name, kind in fields.items())}"
    schema_id, _ = registry.register(subject, SchemaSource(SchemaType.AVRO, text))
    fastavro.schemaless_writer(payload := io.BytesIO(), json.loads(text), record)
    return frame(schema_id, payload.getvalue())


def decode(registry, values, columns=NONE, evolve=True, headers=None):
    decoder = pickle.loads(pickle.dumps(RecordDecoder(registry)))
    return decoder.decode(raw_batch(values, headers=headers), columns, evolve=evolve)


def test_each_record_is_read_by_its_own_schema(registry):
    old = avro(registry, {"id": 1, "total": 10}, id="int", total="long")
    fields = {"id": "long", "discount": "long", "total": "double"}
    new = avro(registry, {"id": 2, "discount": 50, "total": 2000.5}, **fields)
    guid = b"\1" + UUID(registry.describe("orders-id_int_total_long")["guid"]).bytes
    values = [b"-", old, b'{"id":3,"note":"x"}', None, new, guid + old[5:], new[5:], old + b"?" * 2]
    headers = {0: [("h", b"")], 6: [(VALUE_ID_HEADER, old[:5]), (VALUE_ID_HEADER, new[:5])]}
    raw = raw_batch(values, headers=headers)[1:]
    decoded = RecordDecoder(registry).decode(raw, NONE, evolve=True)
    *rows, damaged = outcomes(decoded)
    assert decoded.columns.names == ["id", "total", "note", "discount"]
    first, second = (1, 10.0, None, None), (2, 2000.5, None, 50)
    expected = [first, (3, None, "x", None), (None,) * 4, second, first, second]
    assert [tuple(each.values()) for each in rows] == expected
    assert decoded.is_tombstone.to_pylist() == [each == (None,) * 4 for each in expected]
    assert damaged.startswith("under schema")
    assert RecordDecoder(registry).decode(raw, decoded.columns, evolve=False) == decoded


def test_only_the_records_that_use_a_conflicting_field_are_rejected(registry):
    records = [{"id": 1, "code": None}, {"id": 2, "code": "x"}]
    values = [
        avro(registry, each, "orders-value", id="long", code=["null", "string"]) for each in records
    ]
    columns = pa.schema({"id": pa.int64(), "code": pa.int64()})
    conflict = "the field 'code' holds string, and its column is int64"
    assert outcomes(decode(registry, values, columns)) == [records[0], conflict]
    found = outcomes(decode(registry, values, columns.remove(1), evolve=False))
    assert found == [{"id": 1}, "the field 'code' has no column"]


def test_of_a_large_integer_and_a_fraction_the_first_one_is_kept(registry):
    large, fraction = {"n": 2**53 + 1}, {"n": 1.5}
    larges = avro(registry, large, n="long"), json.dumps(large).encode()
    fractions = avro(registry, fraction, n="double"), json.dumps(fraction).encode()
    for one in larges:
        for other in fractions:
            for values, kept in ([one, other], large), ([other, one], fraction):
                first, second = outcomes(decode(registry, values))
                assert (first, "'n'" in second) == (kept, True)


def test_a_schemas_fields_are_named_as_those_of_plain_json(registry):
    value = avro(registry, {"E": 2, "_kafka": 3}, E="long", _kafka="long")
    assert outcomes(decode(registry, [b'{"e":1,"E":4}', value])) == [
        {"e": 1, "E_2": 4, "_kafka_2": None},
        {"e": None, "E_2": 2, "_kafka_2": 3},
    ]


def test_binary_data_is_not_taken_for_a_record(registry):
    integer = avro(registry, {"s": "ab"}, "other-value", s="string")
    own = avro(registry, {"t": "ab"}, t="string")
    found = outcomes(decode(registry, [integer, frame(9999, b""), bytes(8), own]))
    assert "may be a plain integer" in found[0]
    assert "schema 9999, which the registry lacks" in found[1]
    assert ("not JSON" in found[2], found[3]) == (True, {"t": "ab"})


def test_a_registry_that_is_down_rejects_nothing():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        registry = SchemaRegistryClient(f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(RegistryClientError):
            decode(registry, [frame(1, b"\2")])


def test_a_missing_registry_is_an_error_only_if_it_is_surely_needed():
    sure = frame(1, b'{"id":1}')
    with pytest.raises(KbrokerError, match="--schema-registry"):
        decode(None, [sure, None])
    with pytest.raises(KbrokerError, match="--schema-registry"):
        decode(None, [b"\2"], headers={0: [(VALUE_ID_HEADER, frame(1, b""))]})
    assert "--schema-registry" in outcomes(decode(None, [frame(1, b"\2")]))[0]
    assert "--schema-registry" in outcomes(decode(None, [sure, b'{"id":2}']))[0]
    assert "--schema-registry" in outcomes(decode(None, [sure], pa.schema({"id": pa.int64()})))[0]

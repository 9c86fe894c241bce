"""Every type of column that a schema gives goes through Spark and Delta unchanged."""

import polars
import pyarrow as pa
from deltalake import DeltaTable

from compat.spark.pipeline.tables import as_json, keep_table, values_in
from compat.spark.pipeline.topics import Topic
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.decoder import RecordDecoder
from kbroker.schemas.formats import parse
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.columns import test_avro_columns as avro
from tests.columns import test_protobuf_columns as protobuf
from tests.schemas.avro.examples import field, logical, record, source
from tests.support.raw_records import outcomes, raw_batch

FIRST_AND_LAST_MICROS = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1


def avro_record(registry):
    cases = [each[:2] for each in avro.TYPES if "Hash" not in str(each[0])]
    cases += [(logical("long", "timestamp-nanos"), -1), (["int", "string"], "a")]
    for name in "timestamp-micros", "local-timestamp-micros":
        cases += [(logical("long", name), micros) for micros in FIRST_AND_LAST_MICROS]
    schema = record(*(field(f"x{n}", kind) for n, (kind, _) in enumerate(cases)))
    payload = avro.written(schema, {f"x{n}": value for n, (_, value) in enumerate(cases)})
    return frame(registry.register("avro", source(schema))[0], payload)


def protobuf_record(registry):
    value = {each[0].partition(" =")[0][-1]: each[1] for each in protobuf.TYPES}
    return frame(registry.register("protobuf", protobuf.ALL)[0], parse(protobuf.ALL).encode(value))


def json_record(registry):
    """Its pattern has the executor start a child process."""
    text = '{"type": "object", "properties": {"code": {"type": "string", "pattern": "^a"}}}'
    return frame(registry.register("json", SchemaSource(SchemaType.JSON, text))[0], b'{"code":"a"}')


def test_a_table_gains_columns_of_every_type_that_deltalake_reads(spark, tmp_path):
    path = tmp_path / "orders"
    with EmbeddedBroker() as broker:
        url, orders = broker.schema_registry_url, Topic(broker).create()
        registry = SchemaRegistryClient(url)
        values = [
            b'{"id": 1}',
            avro_record(registry),
            protobuf_record(registry),
            json_record(registry),
        ]
        for some in values[:1], values[1:]:
            orders.write(as_json(*some))
            assert keep_table(spark, orders, path, schema_registry=url).rejected == 0
        expected = RecordDecoder(registry).decode(raw_batch(values), pa.schema([]), evolve=True)

    assert values_in(path) == outcomes(expected)
    assert DeltaTable(path).protocol().reader_features == ["timestampNtz"]
    frame_of_table = polars.read_delta(str(path))
    assert frame_of_table.shape == (4, len(expected.columns) + 1)
    for name in "x5", "x20", "n":
        assert (
            frame_of_table[name].drop_nulls().to_list() == expected.rows[name].drop_null().tolist()
        )

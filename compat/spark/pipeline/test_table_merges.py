"""The modes upsert and cdc on Spark. tests/columns/test_changes.py has their rules in detail."""

import io
import json

import fastavro
import pytest
from deltalake import DeltaTable

from compat.harness.kbroker_process import KbrokerProcess
from compat.spark.pipeline.tables import keep_table, rejected, rows_in, values_in
from compat.spark.pipeline.topics import MIDNIGHT_MS, Message, Topic
from kbroker import pipeline
from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.unavailable_values import PLACEHOLDER
from kbroker.pipeline import PipelineError
from kbroker.pipeline.tables import change_frames
from kbroker.schemas.framing import frame
from kbroker.schemas.schema import SchemaSource, SchemaType
from kbroker.testing import EmbeddedBroker
from tests.support.change_events import compact, event
from tests.support.schema_records import avro_record
from tests.support.waiting import wait_until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my orders"


def findings(spark, topic, path, **options):
    result = pipeline.verify(spark, path, **topic.at, **options)
    return [(each.kind, each.partition, each.first, each.last) for each in result.findings]


def by_key(path):
    return {row["_kafka"]["key"]: row["n"] for row in rows_in(path)}


def test_upsert_with_rejected_records_and_their_retry(spark, orders, path):
    schema = avro_record("Order", n="long")
    with EmbeddedBroker() as other:
        url = other.schema_registry_url
        schema_id, _ = SchemaRegistryClient(url).register(
            "s", SchemaSource(SchemaType.AVRO, schema)
        )

        def avro(n):
            fastavro.schemaless_writer(payload := io.BytesIO(), json.loads(schema), {"n": n})
            return frame(schema_id, payload.getvalue())

        keys = b"rejected", b"replaced", b"deleted", b"moved", b"gone"
        orders.create(2).write([Message(key, b'{"n": 1}') for key in keys])
        orders.write([Message(b"replaced", avro(2)), Message(b"deleted", avro(2))])
        keep_table(spark, orders, path, mode="upsert")
        moved = Message(b"moved", b'{"n": 3, "a.b": {"c": 1}}', MIDNIGHT_MS + 1, 1)
        orders.write([Message(b"rejected", avro(3)), Message(b"replaced", b'{"n": 3}'), moved])
        orders.write([Message(b"deleted", None), Message(b"gone", None), Message(None, b"{}")])
        assert keep_table(spark, orders, path, mode="upsert").rejected == 2
        assert by_key(path) == {b"replaced": 3, b"moved": 3}
        marks = [row["reason"].startswith("superseded: ") for row in rows_in(rejected(path))]
        assert marks == [True, True, False, False]

        keep_table(spark, orders, path, mode="upsert", schema_registry=url, retry_rejected=True)
        assert by_key(path) == {b"rejected": 3, b"replaced": 3, b"moved": 3}
        assert [row["_kafka"]["key"] for row in rows_in(rejected(path))] == [None]
        assert findings(spark, orders, path, schema_registry=url) == []
    protocol = DeltaTable(path).protocol()
    assert (protocol.min_reader_version, protocol.reader_features) == (1, None)


@pytest.mark.release
def test_a_tombstone_that_compaction_removed_still_deletes(spark, path):
    eager = {
        "cleanup.policy": "compact,delete",
        "max.compaction.lag.ms": "1",
        "delete.retention.ms": "0",
    }
    with KbrokerProcess({"log.cleaner.backoff.ms": 10}) as broker:
        topic = Topic(broker).create(1, eager)
        topic.write([Message(key, b'{"n": 1}') for key in (b"expired", b"a", b"b", b"c")])
        keep_table(spark, topic, path, mode="upsert")
        topic.write([Message(b"a", None)])
        write = [Message(b"b", b'{"n": 2}')]  # The cleaner comes back only for new records.
        wait_until(lambda: all(each.key != b"a" for each in topic.write(write).read()))
        assert findings(spark, topic, path) == [("extra", 0, 1, 1)]
        topic.delete_below(1)
        keep_table(spark, topic, path, mode="upsert")
        assert by_key(path) == {b"expired": 1, b"b": 2, b"c": 1}
        assert findings(spark, topic, path) == []


@pytest.mark.release
def test_change_events_without_schemas_in_several_groups(spark, orders, path, monkeypatch):
    monkeypatch.setattr(change_frames, "_GROUP_CHANGES", 2)
    times = iter(range(MIDNIGHT_MS, MIDNIGHT_MS + 100))

    def change(op, number, text=None, headers=()):
        value = event(op, text and {"id": number, "text": text})
        return Message(compact({"id": number}), value, next(times), number % 2, headers)

    orders.create(2).write([change("r", number, f"text {number}") for number in range(6)])
    keep_table(spark, orders, path, mode="cdc")
    old_key = [("__debezium.oldkey", b'{"id":1}')]
    orders.write([change("d", 1), change("c", 8, PLACEHOLDER, old_key), change("d", 0)])
    orders.write([change("u", 2, PLACEHOLDER), change("u", 9, PLACEHOLDER)])
    assert keep_table(spark, orders, path, mode="cdc").rejected == 1
    expected = {2: "text 2", 3: "text 3", 4: "text 4", 5: "text 5", 8: "text 1"}
    assert {row["id"]: row["text"] for row in values_in(path)} == expected
    assert findings(spark, orders, path) == []

    orders.write(
        [change("c", 7, "old"), Message(None, event("t"), next(times)), change("c", 3, "new")]
    )
    keep_table(spark, orders, path, mode="cdc")
    assert values_in(path) == [{"id": 3, "text": "new"}]
    assert rows_in(rejected(path))[0]["reason"].startswith("superseded: ")

    orders.write([Message(compact({"id": 3, "text": "x"}), event("u", {"id": 3, "text": "x"}))])
    with pytest.raises(PipelineError, match=r"there are keys of \(id\) and \(id, text\)"):
        keep_table(spark, orders, path, mode="cdc")


def test_a_source_table_without_a_primary_key_is_refused(spark, orders, path):
    orders.create().write([Message(None, event("c", {"id": 1}))])
    with pytest.raises(PipelineError, match="has no primary key"):
        keep_table(spark, orders, path, mode="cdc")

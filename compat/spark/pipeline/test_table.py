"""The table job in append mode: its columns, its readers, and what it refuses."""

import shutil
from datetime import UTC, datetime

import duckdb
import polars
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions
from deltalake import DeltaTable, write_deltalake

from compat.spark.pipeline.tables import (
    as_json,
    keep_table,
    offsets_in,
    rejected,
    rows_in,
    values_in,
)
from compat.spark.pipeline.topics import MIDNIGHT_MS, Message, Topic
from kbroker.pipeline import PipelineError
from kbroker.pipeline.hadoop_paths import HadoopPath
from kbroker.pipeline.tables.job_lock import locked
from kbroker.pipeline.tables.large_records import without_byte_limit
from kbroker.pipeline.tables.session import ARROW_BYTE_LIMIT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my orders"


def test_committed_records_become_rows_that_other_tools_read(spark, orders, path):
    first = Message(b"ann", b'{"id": 1, "who": {"name": "Ann"}}', headers=(("h", b"v"),))
    orders.create(2).write([first])
    orders.write_transaction(as_json({"id": -1}), commit=False)
    orders.write_transaction([Message(None, b'{"id": 2}', partition=1)], commit=True)

    result = keep_table(spark, orders, path)

    assert (result.records, result.batches, result.rejected, result.lost) == (2, 1, 0, [])
    assert orders.committed(result.group) == [3, 2]
    assert rows_in(path)[0] == {
        "id": 1,
        "who": {"name": "Ann"},
        "_kafka": {
            "topic": orders.name,
            "partition": 0,
            "offset": 0,
            "timestamp": datetime.fromtimestamp(MIDNIGHT_MS / 1000, UTC),
            "key": b"ann",
            "headers": [{"key": "h", "value": b"v"}],
        },
    }
    table = DeltaTable(path)
    assert (table.protocol().min_reader_version, table.protocol().writer_features) == (1, None)
    assert sorted(polars.read_delta(str(path))["id"]) == [1, 2]
    assert sorted(table.to_pandas()["id"]) == [1, 2]
    assert duckdb.from_arrow(table.to_pyarrow_dataset()).sum("id").fetchall() == [(3,)]
    assert rows_in(rejected(path)) == []
    assert keep_table(spark, orders, path).batches == 0


def test_the_table_follows_new_fields_and_wider_numbers(spark, orders, path):
    big = 2**53 + 1
    orders.create().write(as_json({"id": big, "lines": [{"n": 1}]}))
    keep_table(spark, orders, path)
    orders.write(as_json({"lines": [{"n": 1.5, "unit": "kg"}], "note": "x"}, {"id": 0.5}, b"{"))

    result = keep_table(spark, orders, path)

    assert (result.records, result.rejected) == (1, 2)
    assert values_in(path) == [
        {"id": big, "lines": [{"n": 1.0, "unit": None}], "note": None},
        {"id": None, "lines": [{"n": 1.5, "unit": "kg"}], "note": "x"},
    ]
    fraction, broken = values_in(rejected(path))
    assert (fraction["value"], broken["value"]) == (b'{"id": 0.5}', b"{")
    assert "id" in fraction["reason"]


def test_a_copy_goes_on_from_its_own_cleaned_log(spark, orders, path, tmp_path):
    """It also meets a new partition, and offsets that retention took."""
    orders.create().write(as_json(*[{"id": 0}] * 3)).delete_below(1)
    assert keep_table(spark, orders, path).lost == []
    copy = shutil.copytree(path, tmp_path / "copy")
    table = DeltaTable(copy)
    table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    table.create_checkpoint()
    table.cleanup_metadata()
    assert len(list(copy.glob("_delta_log/*.json"))) == 1
    admin = AdminClient({"bootstrap.servers": orders.at["bootstrap_servers"]})
    admin.create_partitions([NewPartitions(orders.name, 2)])[orders.name].result()
    orders.write(as_json(*[{"id": 1}] * 6, partitions=2)).delete_below(5)

    result = keep_table(spark, orders, copy)

    assert result.lost == [(orders.name, 0, 3, 4)]
    assert offsets_in(copy) == [1, 2, 5, 0, 1, 2]
    assert DeltaTable(copy).transaction_version("kbroker.lost.0.3") == 4
    assert offsets_in(path) == [1, 2]


def test_what_would_mix_two_logs_is_refused(spark, broker, orders, path, tmp_path):
    def refusal(topic, to):
        with pytest.raises(PipelineError) as error:
            keep_table(spark, topic, to)
        return str(error.value)

    other = Topic(broker).create()
    assert "There is no topic" in refusal(orders, path)
    assert not path.exists()
    keep_table(spark, orders.create(), path)
    assert f"is of topic {orders.name!r}" in refusal(other, path)
    assert "was begun in mode rejected" in refusal(orders, rejected(path))
    with locked(HadoopPath(spark, path)):
        assert "Another job is writing" in refusal(orders, path)
    assert "holds other files" in refusal(orders, tmp_path)
    write_deltalake(tmp_path / "foreign", polars.DataFrame({"id": [1]}).to_arrow())
    assert "kbroker did not make" in refusal(orders, tmp_path / "foreign")
    assert "created again" in refusal(orders.delete().create(), path)
    newer = {"kbroker.format": "2"}
    DeltaTable(path).alter.set_table_properties(newer, raise_if_not_exists=False)
    assert "newer kbroker" in refusal(orders, path)
    shutil.rmtree(path)
    assert "is not the rejected table of this topic" in refusal(orders, path)


def test_large_records_arrive_whole_and_bring_their_columns(spark, orders, path):
    values = [{"id": 0}, {"id": 1, "text": "x" * 500_000}, {"id": 2}, {"id": 3, "text": "y" * 5000}]
    orders.create().write(as_json(*values))
    result = keep_table(spark, orders, path, max_batch_records=3)
    assert (result.records, result.batches, offsets_in(path)) == (4, 2, [0, 1, 2, 3])
    assert values_in(path) == [{"text": None} | each for each in values]


def test_no_large_record_reaches_arrow_without_the_byte_limit(spark):
    small, large = "binary('a')", "binary(repeat('a', 5000))"
    rows = [(small, small, small), (large, "NULL", small), ("NULL", large, small)]
    listed = ", ".join(
        f"(7L, {key}, {value}, array(struct('name', {header})))"
        for key, value, header in [*rows, (small, small, large)]
    )
    raw = spark.sql(f"SELECT * FROM VALUES {listed} AS raw(offset, key, value, headers)")
    limit = spark.conf.get(ARROW_BYTE_LIMIT)
    with without_byte_limit(raw) as marked:
        assert marked.collect() == [raw.first(), *[(-1, None, None, None)] * 3]
    assert spark.conf.get(ARROW_BYTE_LIMIT) == limit

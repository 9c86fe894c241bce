import random

import pyarrow as pa
import pytest

from kbroker.columns.raw import RAW_SCHEMA
from kbroker.frames import last_values
from tests.support.schema_records import Stock, avro_record


@pytest.mark.kafka_broker(topics={"t": 2})
def test_the_last_value_of_each_key(kafka_broker, read):
    def put(key, partition, time_ms, value):
        value = value and {"is": value}
        kafka_broker.produce("t", value, key=key, partition=partition, timestamp_ms=time_ms)

    put("late", 0, 9, "old"), put("late", 0, 1, "higher offset")
    put("moved", 1, 1, "old"), put("moved", 0, 2, "later time")
    put("deleted", 0, 1, "old"), put("deleted", 0, 2, None)
    put("moved and deleted", 0, 1, "old"), put("moved and deleted", 1, 2, None)
    put("revived", 1, 1, None), put("revived", 1, 2, "back")
    put("", 1, 1, "empty key")
    kept = read(last_per_key=True)["is"].to_pylist()
    assert kept == ["higher offset", "later time", "back", "empty key"]
    earlier = read(last_per_key=True, partitions=[0], to_offset=3)["is"].to_pylist()
    assert earlier == ["higher offset", "later time"]


def test_no_older_value_stands_in_for_one_that_does_not_fit(kafka_broker, read):
    kafka_broker.produce("t", {"n": 0}, {"n": 1})
    kafka_broker.produce("t", {"n": 2}, b"{broken", key="broken")
    kafka_broker.produce("t", b"{broken", {"n": 5}, key="mended")
    rows, rejected = read(last_per_key=True, rejected="return")
    assert rows["n"].to_pylist() == [5]
    assert [
        (each["_kafka"]["offset"], "no key" in each["reason"]) for each in rejected.to_pylist()
    ] == [(0, True), (1, True), (3, False)]


def test_a_key_stays_the_same_when_its_schema_changes(kafka_broker, read):
    stock, optional = Stock(kafka_broker), {"type": ["null", "string"], "default": None}
    first, second = avro_record("Key", id="long"), avro_record("Key", id="long", shop=optional)
    stock.write("t", ({"id": 1}, '{"n": 1}'), ({"id": 2}, '{"n": 2}'), key_by=stock.avro(first))
    stock.write("t", ({"id": 1}, '{"n": 3}'), ({"id": 2}, None), key_by=stock.avro(second))
    assert read(last_per_key=True, schema_registry=stock.url)["n"].to_pylist() == [3]


def test_more_keys_than_memory_holds(monkeypatch, tmp_path):
    noise, grouped, last_rows = random.Random(0), [], last_values._last_rows  # noqa: SLF001
    monkeypatch.setattr(last_values, "MAX_INDEX_BYTES", 8000)
    monkeypatch.setattr(
        last_values,
        "_last_rows",
        lambda batch, keys: grouped.append(len(batch)) or last_rows(batch, keys),
    )
    records = [
        {
            "partition": partition,
            "offset": offset,
            "timestamp": noise.randrange(50),
            "key": b"%d" % noise.randrange(2000),
            "value": noise.choice([None, b"a", b"b"]),
        }
        for partition in range(3)
        for offset in range(1500)
    ]
    everything = pa.RecordBatch.from_pylist(records, RAW_SCHEMA)
    everything = everything.append_column(last_values.IDENTITY, everything["key"])
    chunks = [everything.slice(start, 400) for start in range(0, len(records), 400)]

    kept = pa.Table.from_batches(last_values.last_values(chunks, str(tmp_path)))

    in_partitions = {(each["key"], each["partition"]): each for each in records}.values()
    by_time = sorted(in_partitions, key=lambda each: (each["timestamp"], each["partition"]))
    last = {each["key"]: each for each in by_time}.values()
    expected = sorted((each["partition"], each["offset"]) for each in last if each["value"])
    assert [(each["partition"], each["offset"]) for each in kept.to_pylist()] == expected
    assert max(grouped) <= 400 and not list(tmp_path.iterdir())

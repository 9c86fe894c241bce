"""Tests that run against kbroker and against Kafka. A module that imports them gives `address`."""

import json
import uuid
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import AdminClient, NewTopic
from pyarrow import parquet

import kbroker
from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import TIMEOUT_S, wait_until


@pytest.fixture
def new_topic(address):
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})

    def create(partitions=1, config=None):
        name = f"frames-{uuid.uuid4().hex[:8]}"
        admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result()
        wait_until(lambda: admin.list_topics(name, TIMEOUT_S).topics[name].partitions)
        return name

    return create


def test_every_codec_gives_what_a_stock_consumer_reads(address, new_topic, tmp_path):
    topic = new_topic(3)
    for codec in "none", "gzip", "snappy", "lz4", "zstd":
        writer = stock.producer(address, compression_type=codec)
        for n in range(60):
            value = json.dumps({"n": n, "codec": codec * 20})
            writer.produce(
                topic, value, f"k{n}" if n % 2 else None, headers=[("h", b"\xff")] * (n % 3)
            )
        assert writer.flush(TIMEOUT_S) == 0

    table = kbroker.to_arrow(topic, bootstrap_servers=address)

    assert table.column_names == ["n", "codec", "_kafka"] and len(table) == 300
    assert table.to_pylist() == [
        json.loads(value)
        | {
            "_kafka": {
                "topic": topic,
                "partition": partition,
                "offset": offset,
                "timestamp": datetime.fromtimestamp(time_ms / 1000, UTC),
                "key": key,
                "headers": [{"key": k, "value": v} for k, v in headers or ()],
            }
        }
        for partition, offset, key, value, (_, time_ms), headers in stock.contents(address, topic)
    ]
    Commands(address)("export", topic, "--to", tmp_path / "all.parquet")
    assert parquet.read_table(tmp_path / "all.parquet").equals(table)


def test_only_committed_records_are_read(address, new_topic):
    topic = new_topic()

    def begin(state):
        return stock.open_transaction(address, f"{topic}-{state}", topic, json.dumps({"is": state}))

    def states():
        return [row["is"] for row in kbroker.to_arrow(topic, address).to_pylist()]

    begin("aborted").abort_transaction(TIMEOUT_S)
    begin("committed").commit_transaction(TIMEOUT_S)
    still_open = begin("open")
    begin("behind").commit_transaction(TIMEOUT_S)
    wait_until(states)  # Kafka writes the markers after it has answered.
    assert states() == ["committed"]
    still_open.abort_transaction(TIMEOUT_S)
    wait_until(lambda: states() == ["committed", "behind"])


def test_the_time_is_the_brokers_where_the_topic_says_so(address, new_topic):
    topic = new_topic(config={"message.timestamp.type": "LogAppendTime"})
    writer = stock.producer(address)
    for n in 1, 2:
        writer.produce(topic, "{}", timestamp=n)
    assert writer.flush(TIMEOUT_S) == 0
    rows = kbroker.to_arrow(topic, address, from_time="1h").to_pylist()
    stored = [time_ms for *_, (_, time_ms), _ in stock.contents(address, topic)]
    assert [round(row["_kafka"]["timestamp"].timestamp() * 1000) for row in rows] == stored


def test_a_range_of_times_finds_records_that_came_late(address, new_topic):
    topic, writer = new_topic(config={"retention.ms": -1}), stock.producer(address)
    for second in 1, 3, 2, 9, 5, 4, 1:
        writer.produce(topic, json.dumps({"second": second}), timestamp=second * 1000)
    assert writer.flush(TIMEOUT_S) == 0
    start, end = (datetime.fromtimestamp(second, UTC) for second in (3, 5))
    table = kbroker.to_arrow(topic, address, from_time=start, to_time=end)
    assert table["second"].to_pylist() == [3, 4]

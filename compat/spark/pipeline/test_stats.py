import json

import pytest

from compat.spark.pipeline.topics import MIDNIGHT_MS, Message, Topic, numbered
from kbroker import pipeline
from tests.support.waiting import wait_until

FIRST_MINUTE = [
    *(Message(b"hot", b"v" * size, MIDNIGHT_MS + size) for size in (1, 2, 3)),
    Message(b"\xff", b"v" * 99, MIDNIGHT_MS + 59_999),
    Message(None, None, MIDNIGHT_MS, partition=1),
]


def at_minute(minute):
    return Message(b"k", b"v", MIDNIGHT_MS + minute * 60_000)


def test_the_figures_of_a_window(spark, orders, tmp_path):
    orders.create(4).write([*FIRST_MINUTE, at_minute(1)])
    for _ in range(2):
        result = pipeline.stats(spark, tmp_path, topics=orders.name, once=True, **orders.at)
    first, second = spark.read.parquet(str(tmp_path)).orderBy("window_start").collect()
    assert first.window_start.timestamp() * 1000 == MIDNIGHT_MS
    assert (first.records, first.bytes, first.distinct_keys) == (5, 115, 2)
    assert first.hottest_keys == [("hot", 3), ("0xff", 1)]
    assert first.partition_skew == 4 / (5 / 4)
    assert (first.size_p50, first.size_max) == (5, 100)
    assert first.size_p90 == pytest.approx(6 + 0.6 * 94)
    assert (second.window_start, second.records) == (first.window_end, 1)
    summary = result.topics[orders.name]
    assert (summary.windows, summary.records, summary.hottest_key) == (2, 6, "hot")


def test_a_stream_writes_a_window_when_the_watermark_passes_it(spark, broker, orders, tmp_path):
    orders.create(4).write([*FIRST_MINUTE, at_minute(1), at_minute(3)])
    output = Topic(broker).create()

    def run_until(windows):
        return pipeline.stats(
            spark,
            topics=orders.name,
            to_topic=output.name,
            checkpoint=tmp_path,
            watermark_s=90,
            interval_s=0.1,
            should_stop=lambda: len(output.read()) >= windows and is_idle(),
            **orders.at,
        )

    def is_idle():
        """A batch that is stopped after its write is written again."""
        return len(list(tmp_path.glob("offsets/[0-9]*"))) == len(
            list(tmp_path.glob("commits/[0-9]*"))
        )

    run_until(1)
    orders.write([at_minute(1), at_minute(4)])
    assert not run_until(2).has_late_records
    orders.write([at_minute(0), at_minute(6)])
    result = run_until(3)
    assert result.has_late_records
    assert [json.loads(each.value)["records"] for each in output.read()] == [5, 2, 1]
    assert orders.committed(result.group)[:2] == [10, 1]


def test_one_line_shows_the_lag_of_a_users_own_query(spark, orders):
    options = {"kafka.bootstrap.servers": orders.at["bootstrap_servers"]}
    orders.create(2).write(numbered(6, 2))
    rows = spark.readStream.load(
        format="kafka", subscribe=orders.name, startingOffsets="earliest", **options
    )
    query = pipeline.report_lag(rows.writeStream.start(format="noop"), "mine", **orders.at)
    try:
        wait_until(lambda: orders.committed("mine") == [3, 3])
        orders.write(numbered(1))
        wait_until(lambda: orders.committed("mine") == [4, 3])
    finally:
        query.stop()


def test_the_producer_follows_the_topics_size_limit(spark, broker, orders):
    orders.create().write([Message(letter * 600_000, b"") for letter in (b"a", b"b")])
    options = {"topics": orders.name, "once": True, **orders.at}
    small, large = Topic(broker).create(), Topic(broker).create(1, {"max.message.bytes": "5000000"})
    with pytest.raises(pipeline.PipelineError, match=r"A window.* is too large"):
        pipeline.stats(spark, to_topic=small.name, **options)
    pipeline.stats(spark, to_topic=large.name, **options)
    assert [json.loads(each.value)["distinct_keys"] for each in large.read()] == [2]

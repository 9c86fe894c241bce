from contextlib import closing
from datetime import UTC, datetime

import pytest
from kafka import KafkaProducer

from compat.harness.kbroker_process import KbrokerProcess
from compat.spark.pipeline.topics import MIDNIGHT_MS, Message, Topic, by_partition, numbered
from kbroker import pipeline
from kbroker.pipeline import PipelineError
from tests.support.waiting import TIMEOUT_S

MESSAGES = numbered(20, 2, first=-10)  # Ten seconds on each side of midnight.


@pytest.fixture(scope="module")
def archive(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with KbrokerProcess() as source:
        topic = Topic(source, "007").create(2).write(MESSAGES)
        pipeline.archive(spark, folder, topics=topic.name, once=True, **topic.at)
    return folder


def second(number):
    return datetime.fromtimestamp(MIDNIGHT_MS / 1000 + number, UTC)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, MESSAGES),
        ({"from_time": second(-2), "to_time": second(3)}, MESSAGES[8:13]),
        ({"from_offset": 2, "to_offset": 4, "partitions": [1]}, [MESSAGES[5], MESSAGES[7]]),
    ],
)
def test_a_range_goes_to_the_topic_that_it_came_from(spark, broker, archive, options, expected):
    target = Topic(broker, "007")
    assert pipeline.replay(spark, archive, **options, **target.at).topics == {"007": len(expected)}
    assert target.read() == by_partition(expected)


@pytest.mark.parametrize(
    ("partitions", "settings", "cure"),
    [
        (2, {"retention.ms": "604800000"}, "set retention.ms=-1"),
        (1, {}, "add partitions"),
        (2, {"message.timestamp.type": "LogAppendTime"}, "message.timestamp.type=CreateTime"),
        (2, {"message.timestamp.before.max.ms": "1000"}, "raise its message.timestamp.before"),
        (2, {"max.message.bytes": "20"}, "too large"),
    ],
)
def test_a_target_that_would_not_keep_the_records_is_refused(
    spark, orders, archive, partitions, settings, cure
):
    orders.create(partitions, settings)
    with pytest.raises(PipelineError, match=cure):
        pipeline.replay(spark, archive, to_topic=orders.name, **orders.at)
    assert orders.read() == []


def test_the_producer_follows_the_topics_size_limit(spark, broker, orders, tmp_path):
    large = Message(b"k", bytes(2_000_000), headers=(("h", b"1"),))
    messages = [*numbered(3000), large]
    orders.create(settings={"max.message.bytes": "5000000"})
    with closing(
        KafkaProducer(bootstrap_servers=broker.bootstrap_servers, max_request_size=2**22)
    ) as writer:
        orders.write(messages[:-1])
        writer.send(orders.name, large.value, large.key, [*large.headers], 0, large.time_ms).get(
            TIMEOUT_S
        )
    pipeline.archive(spark, tmp_path, topics=orders.name, once=True, **orders.at)
    small = Topic(broker).create(settings={"max.message.bytes": "2000"})
    with pytest.raises(PipelineError, match="takes 2,000,079 bytes"):
        pipeline.replay(spark, tmp_path, to_topic=small.name, **small.at)
    assert small.read() == []
    pipeline.replay(spark, tmp_path, to_topic=small.name, to_offset=3000, **small.at)
    assert small.read() == messages[:-1]
    new = Topic(broker)
    pipeline.replay(spark, tmp_path, to_topic=new.name, **new.at)
    assert new.read() == messages


def test_a_missing_archive_or_topic_is_named(spark, orders, archive, tmp_path):
    with pytest.raises(PipelineError, match="There is no archive at"):
        pipeline.replay(spark, tmp_path / "typo", **orders.at)
    with pytest.raises(PipelineError, match="no record of '7'"):
        pipeline.replay(spark, archive, topics="7", **orders.at)


def test_a_new_topic_has_the_partitions_of_the_source(spark, orders, archive):
    for index in 0, 1:
        pipeline.replay(spark, archive, to_topic=orders.name, partitions=[index], **orders.at)
    assert orders.read() == by_partition(MESSAGES)


def test_timestamps_that_are_zero_absent_or_far_ahead(spark, broker, orders, tmp_path):
    ahead_ms = MIDNIGHT_MS * 1000  # From a producer that counts microseconds.
    orders.create(1, {"message.timestamp.after.max.ms": str(2**63 - 1)})
    with closing(KafkaProducer(**orders.at)) as producer:
        for time_ms in 0, -1, ahead_ms:
            producer.send(orders.name, b"x", timestamp_ms=time_ms).get(TIMEOUT_S)
    pipeline.archive(spark, tmp_path, topics=orders.name, once=True, **orders.at)
    copy = Topic(broker)
    assert pipeline.replay(spark, tmp_path, to_topic=copy.name, **copy.at).shifted == 1
    assert [each.time_ms for each in copy.read()] == [1, -1, ahead_ms]

    strict = Topic(broker).create()
    with pytest.raises(PipelineError, match=r"raise its message\.timestamp\.after"):
        pipeline.replay(spark, tmp_path, to_topic=strict.name, **strict.at)
    assert strict.read() == []

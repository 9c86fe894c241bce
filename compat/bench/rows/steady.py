"""From a stock producer to a stock consumer, at a steady rate that both brokers can hold."""

import statistics
import time

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from compat.bench.connection import TIMEOUT_S
from compat.bench.row import DEFAULTS, Figure, Row, expect, scaled
from compat.bench.stock_client import CheckedProducer, keyed_records, open_consumer
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter

PER_SECOND = 20_000
PARTITIONS = 8
# These pay for connecting and for each log's first write.
UNTIMED = 500
TICK_S = 0.001  # The client's shortest wait.


def measure(broker, scale):
    records = keyed_records(UNTIMED + scaled(2 * PER_SECOND, scale))
    with (
        temporary_topic(broker, PARTITIONS) as topic,
        CheckedProducer(broker, topic) as producer,
        open_consumer(broker, topic) as consumer,
    ):
        start = [TopicPartition(topic.name, n, OFFSET_BEGINNING) for n in range(PARTITIONS)]
        consumer.assign(start)
        _relay(producer, consumer, topic, records[:UNTIMED])
        with Meter(broker):
            delays_s = _relay(producer, consumer, topic, records[UNTIMED:])
    percentiles = statistics.quantiles(delays_s, n=100, method="inclusive")
    return percentiles[49] * 1000, percentiles[98] * 1000


def _relay(producer, consumer, topic, records):
    """The seconds that each record took. One thread does both sides, so none waits for the GIL."""
    sent_at, arrivals, began = [], [], time.perf_counter()
    while len(arrivals) < len(records):
        now = time.perf_counter()
        expect(now - began < len(records) / PER_SECOND + TIMEOUT_S, True, "every record in time")
        for key, value in records[len(sent_at) : int((now - began) * PER_SECOND)]:
            sent_at.append(time.perf_counter())
            producer.produce(topic.name, value, key)
        if (first := consumer.poll(TICK_S)) is not None:
            messages = [first, *consumer.consume(1_000, 0)]
            now = time.perf_counter()
            arrivals += [(now, message) for message in messages]
    producer.flush()
    expect([m.error() for _, m in arrivals if m.error()][:1], [], "the consumer's errors")
    arrivals.sort(key=lambda each: each[1].value())
    expect([(m.key(), m.value()) for _, m in arrivals] == records, True, "each record, once")
    return [arrived - sent for (arrived, _), sent in zip(arrivals, sent_at, strict=True)]


ROW = Row(
    "steady",
    [Figure(f"Produce to consume at {PER_SECOND:,} a second, {p}", "ms") for p in ("p50", "p99")],
    measure,
    DEFAULTS,
    max_rehearsals=8,
)

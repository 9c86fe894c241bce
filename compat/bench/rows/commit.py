"""A group member that commits after each message and waits for the answer."""

from confluent_kafka import TopicPartition

from compat.bench.connection import TIMEOUT_S
from compat.bench.row import DEFAULTS, Figure, Row, expect, scaled
from compat.bench.stock_client import CheckedProducer, next_message, numbered_values, open_consumer
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter

MESSAGES = 1_000


def measure(broker, scale):
    first, *timed = values = numbered_values(scaled(MESSAGES, scale))
    with temporary_topic(broker) as topic, open_consumer(broker, topic) as consumer:
        with CheckedProducer(broker, topic) as producer:
            for value in values:
                producer.produce(topic.name, value)
            producer.flush()

        consumer.subscribe([topic.name])
        # The first message also pays for joining the group.
        _consume_and_commit(consumer, first)
        with Meter(broker) as meter:
            for value in timed:
                _consume_and_commit(consumer, value)
        (committed,) = consumer.committed([TopicPartition(topic.name, 0)], TIMEOUT_S)
        expect(committed.offset, len(values), "the committed offset")
    return [meter.elapsed_s / len(timed) * 1e6]


def _consume_and_commit(consumer, value):
    message = next_message(consumer)
    expect(message.value(), value, "the record read")
    (partition,) = consumer.commit(message, asynchronous=False)
    expect(partition.error, None, "the commit's error")


ROW = Row(
    "commit",
    [Figure("A commit per message", "µs")],
    measure,
    DEFAULTS,
    max_rehearsals=8,
)

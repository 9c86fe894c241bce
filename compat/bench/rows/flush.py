"""A producer that waits for each message before it sends the next: one sync per message."""

from compat.bench.row import DEFAULTS, Figure, Row, scaled
from compat.bench.stock_client import CheckedProducer, check_topic, numbered_values
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter

MESSAGES = 1_000


def measure(broker, scale):
    first, *timed = values = numbered_values(scaled(MESSAGES, scale))
    with temporary_topic(broker) as topic, CheckedProducer(broker, topic) as producer:
        # The first message also pays for connecting to the leader.
        producer.produce(topic.name, first)
        producer.flush()
        with Meter(broker) as meter:
            for value in timed:
                producer.produce(topic.name, value)
                producer.flush()
        check_topic(broker, topic, values)
    return [meter.elapsed_s / len(timed) * 1e6]


ROW = Row(
    "flush",
    [Figure("A flush per message", "µs")],
    measure,
    DEFAULTS,
    max_rehearsals=8,
)

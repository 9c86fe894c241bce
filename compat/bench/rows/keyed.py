"""One stock producer whose keys spread over 50 partitions: many files, and little in each."""

from functools import partial

from compat.bench import producers
from compat.bench.row import DEFAULTS, Figure, Row, scaled
from compat.bench.stock_client import check_topic, keyed_records
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter

PARTITIONS = 50
# These pay for connecting, for a producer id and for each log's first write.
UNTIMED = 500


def measure(broker, scale, client, count):
    count = scaled(count, scale)
    records = keyed_records(UNTIMED + count)
    with temporary_topic(broker, PARTITIONS) as topic:
        with client(broker, topic, records) as send:
            send(0, UNTIMED)
            with Meter(broker) as meter:
                send(UNTIMED, len(records))
        keys, values = map(list, zip(*records, strict=True))
        check_topic(broker, topic, values, keys)
    return count / meter.elapsed_s, meter.cpu_s / count * 1e6


def rehearse(broker, scale, client, count, passes):
    """A fast client's round is mostly its check, so this sends several times and checks nothing."""
    records = keyed_records(UNTIMED + scaled(count, scale))
    with temporary_topic(broker, PARTITIONS) as topic, client(broker, topic, records) as send:
        for _ in range(passes - 1):
            send(0, len(records))
        with Meter(broker) as meter:
            send(0, len(records))
    return len(records) / meter.elapsed_s, meter.cpu_s / len(records) * 1e6


def _row(name, title, client, count, passes=1):
    figures = [
        Figure(f"Keyed records, {title}", "per second", more_is_better=True),
        Figure(f"CPU per keyed record, {title}", "µs"),
    ]
    load = partial(measure, client=client, count=count)
    rehearsal = partial(rehearse, client=client, count=count, passes=passes)
    return Row(f"keyed-{name}", figures, load, DEFAULTS, max_rehearsals=4, rehearsal=rehearsal)


LIBRDKAFKA = _row("librdkafka", "librdkafka", producers.librdkafka, 200_000, passes=6)
ROWS = [
    _row("java", "Java client", producers.java, 300_000, passes=10),
    LIBRDKAFKA,
    _row("kafka-python", "kafka-python", producers.kafka_python, 10_000),
    _row("aiokafka", "aiokafka", producers.aiokafka, 25_000),
]

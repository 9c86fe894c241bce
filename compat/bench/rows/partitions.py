"""Requests with a few records for each of many partitions, as a producer of keyed records sends."""

from compat.bench import load
from compat.bench.producer_stream import ProducerStream
from compat.bench.row import DEFAULTS, Figure, Row, scaled
from compat.bench.topics import temporary_topic

PARTITIONS = 32


def measure(broker, scale):
    requests = scaled(2_500, scale)
    with temporary_topic(broker, PARTITIONS) as topic:
        stream = ProducerStream(broker, topic, [range(PARTITIONS)] * (1 + requests), records=(1, 5))
        load.write(broker, [stream], 1)  # A log's first write also makes its files.
        meter = load.write(broker, [stream], requests, first=1)
        stream.check_stored(broker)
    return requests / meter.elapsed_s, meter.cpu_s / requests * 1e6


ROW = Row(
    "partitions",
    [
        Figure(f"Requests to {PARTITIONS} partitions", "per second", more_is_better=True),
        Figure(f"CPU per request to {PARTITIONS} partitions", "µs"),
    ],
    measure,
    DEFAULTS,
)

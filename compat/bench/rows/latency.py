"""From sending a record to its arrival at a consumer whose fetch is waiting."""

import statistics

from compat.bench import load
from compat.bench.row import Figure, Row, scaled
from compat.bench.stream import Stream
from compat.bench.topics import temporary_topic
from compat.bench.usage import Meter


def measure(broker, scale):
    with temporary_topic(broker) as topic, Meter(broker):
        delays_s = load.relay(broker, Stream(topic), scaled(1_500, scale), pause_s=0.001)
    percentiles = statistics.quantiles(delays_s, n=100, method="inclusive")
    return percentiles[49] * 1e6, percentiles[98] * 1e6


ROW = Row(
    "latency",
    [Figure("Produce to consume, p50", "µs"), Figure("Produce to consume, p99", "µs")],
    measure,
)

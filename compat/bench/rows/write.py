"""The broker's CPU for each gigabyte of uncompressed batches that it stores."""

from functools import partial

from compat.bench import load
from compat.bench.row import CHECKED, Figure, Row, scaled
from compat.bench.stream import Stream
from compat.bench.topics import COMPACTED, temporary_topic


def measure(broker, scale, *, batches, configs=None, **shape):
    batches = scaled(batches, scale)
    with temporary_topic(broker, configs=configs) as topic:
        stream = Stream(topic, **shape)
        meter = load.write(broker, [stream], batches)
        load.read(broker, stream, batches)
    return [meter.cpu_s / (batches * stream.batch_bytes / 1e9)]


LARGE_BATCHES = Row(
    "write-large",
    [Figure("CPU per GB written, 250 KB batches", "s")],
    partial(measure, batches=2_000, records_per_batch=250, record_bytes=1_000),
    CHECKED,
)
# The Java producer's default batch.size, filled with small records.
SMALL_BATCHES = Row(
    "write-small",
    [Figure("CPU per GB written, 16 KB batches", "s")],
    partial(measure, batches=15_000, records_per_batch=148, record_bytes=100),
    CHECKED,
)
KEYED_BATCHES = Row(
    "write-compacted",
    [Figure("CPU per GB written to a compacted topic, 16 KB batches", "s")],
    partial(measure, batches=15_000, configs=COMPACTED, records_per_batch=135, key_bytes=10),
    CHECKED,
)

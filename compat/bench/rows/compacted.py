"""The broker's CPU for each gigabyte that an idempotent producer writes to a compacted topic."""

from compat.bench import load
from compat.bench.producer_stream import ProducerStream
from compat.bench.row import DEFAULTS, Figure, Row, scaled
from compat.bench.topics import COMPACTED, temporary_topic

# About as many as fill the Java producer's default batch.size.
RECORDS_PER_BATCH = 120, 140


def measure(broker, scale):
    batches = scaled(6_000, scale)
    with temporary_topic(broker, configs=COMPACTED) as topic:
        stream = ProducerStream(broker, topic, [[0]] * (1 + batches), RECORDS_PER_BATCH)
        load.write(broker, [stream], 1)  # A log's first write also makes its files.
        meter = load.write(broker, [stream], batches, first=1)
        stream.check_stored(broker)
    return [meter.cpu_s / (stream.batch_bytes(first=1) / 1e9)]


ROW = Row(
    "compacted",
    [Figure("CPU per GB written to a compacted topic, 16 KB batches", "s")],
    measure,
    DEFAULTS,
    max_rehearsals=6,
)

"""The Spark archive job over backlogs of three sizes. A rate that holds means linear time."""

import tempfile
import time

from compat.bench import load
from compat.bench.row import Figure, Row, Setup, expect, scaled
from compat.bench.spark import spark_session
from compat.bench.stream import Stream
from compat.bench.topics import temporary_topic
from kbroker import pipeline

MILLIONS = 1, 3, 10
PARTITIONS = 4
RECORDS_PER_BATCH = 500


def measure(broker, scale):
    return [_rate(broker, millions * 1_000_000, scale) for millions in MILLIONS]


def _rate(broker, full_size, scale):
    spark, batches = spark_session(), scaled(full_size / PARTITIONS / RECORDS_PER_BATCH, scale)
    records = batches * PARTITIONS * RECORDS_PER_BATCH
    with temporary_topic(broker, PARTITIONS) as topic, tempfile.TemporaryDirectory() as folder:
        streams = [Stream(topic, n, records_per_batch=RECORDS_PER_BATCH) for n in range(PARTITIONS)]
        load.write(broker, streams, batches)
        started = time.perf_counter()
        pipeline.archive(
            spark, folder, topics=topic.name, once=True, bootstrap_servers=broker.bootstrap_servers
        )
        elapsed_s = time.perf_counter() - started
        expect(spark.read.parquet(folder).count(), records, "the number of archived records")
    return records / elapsed_s


ROW = Row(
    "archive",
    [Figure(f"{n} million records", "per second", more_is_better=True) for n in MILLIONS],
    measure,
    Setup("Archiving with Spark, at defaults"),
    max_rehearsals=2,
)

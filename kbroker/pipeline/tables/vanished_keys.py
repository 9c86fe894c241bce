"""Finds the keys whose tombstones compaction removed before the job had read them."""

import logging
import time

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kbroker.pipeline.compaction_guard import holding_compaction
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.tables.source import Source

log = logging.getLogger("kbroker.pipeline")

_MAX_FUTURE_MS = 3_600_000  # Kafka's default for how far ahead a record's time may be.


def vanished_rows(source: Source, rows: DataFrame, partitions: list[int]) -> DataFrame | None:
    """`_kafka` of those rows whose keys are gone from these partitions, in which a batch has found
    offsets without a record. None if no tombstone there can be old enough to be gone."""
    link, rows = source.link, rows.where(F.col("_kafka.partition").isin(partitions))
    try:
        if "compact" not in link.topic_setting(source.topic, "cleanup.policy"):
            return None
        kept_ms = int(link.topic_setting(source.topic, "delete.retention.ms"))
    except PipelineError:  # A job does not need permission to describe configs.
        kept_ms = 0
    # An unread tombstone was written after the newest row of its partition.
    oldest_ms = time.time() * 1000 + _MAX_FUTURE_MS - kept_ms
    newest = rows.groupBy("_kafka.partition").agg(F.max(F.unix_millis("_kafka.timestamp")))
    keys = [(source.topic, index) for index, time_ms in newest.collect() if time_ms < oldest_ms]
    if not keys:
        return None
    log.info("compaction may have removed tombstones, so the table's keys are looked up in the log")
    with holding_compaction(link, [source.topic]):
        present = link.read(link.earliest(keys), link.latest(keys)).alias("log")
        same = [F.col(f"log.{name}") == F.col(f"_kafka.{name}") for name in ("partition", "key")]
        absent = rows.select("_kafka").join(present, same, "left_anti").localCheckpoint()
    # Retention deletes no row.
    starts = [F.lit(n) for key, start in link.earliest(keys).items() for n in (key[1], start)]
    return absent.where(F.col("_kafka.offset") >= F.create_map(*starts)[F.col("_kafka.partition")])

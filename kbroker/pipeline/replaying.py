"""The replay job: writes an archive's records back to topics."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from kbroker.pipeline.archive_folder import ArchiveFolder
from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.hadoop_paths import PathLike
from kbroker.pipeline.partition_producer import MAX_BATCH_BYTES, partition_producer
from kbroker.pipeline.record_sizes import batch_bytes, checked_limit
from kbroker.pipeline.selection import topic_list

log = logging.getLogger("kbroker.pipeline")

_DAY_MS = 86_400_000
_MAX_AHEAD = "message.timestamp.after.max.ms"


@dataclass
class ReplayResult:
    records: int = 0
    topics: dict[str, int] = field(default_factory=dict)  # Records, by the topic written to.
    shifted: int = 0  # Records with timestamp 0, which were written with 1 ms.


def replay(
    spark: SparkSession,
    archive: PathLike,
    *,
    topics: str | Iterable[str] | None = None,
    to_topic: str | None = None,
    partitions: Iterable[int] | None = None,
    from_time: datetime | None = None,
    to_time: datetime | None = None,
    from_offset: int | None = None,
    to_offset: int | None = None,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> ReplayResult:
    """Writes archived records with their keys, timestamps, headers and partitions, in each
    partition's order. A range includes its start and not its end.

    Each record is written at least once. A rerun sends all of them again.
    """
    with explained("Replaying"), BrokerLink(spark, bootstrap_servers, kafka_options) as link:
        partition_producer(link.settings)  # A fault in the settings is named before any work.
        folder = ArchiveFolder(spark, archive)
        records = folder.records().withColumn("time_ms", F.unix_millis("timestamp"))
        if wanted := topic_list(topics):
            records = records.where(F.col("topic").isin(wanted))
        if partitions is not None:
            records = records.where(F.col("partition").isin(list(partitions)))
        records = _within(
            _within_times(records, from_time, to_time), "offset", from_offset, to_offset
        )
        extents = records.groupBy("topic").agg(
            F.count(F.lit(1)).alias("records"),
            (F.max("partition") + 1).alias("partitions"),
            F.min(F.when(F.col("time_ms") >= 0, F.col("time_ms"))).alias("oldest_ms"),
            F.max("time_ms").alias("newest_ms"),
            F.count(F.when(F.col("time_ms") == 0, 1)).alias("at_zero"),
            F.max(batch_bytes(has_headers=True)).alias("largest_bytes"),
        )
        found = sorted(extents.collect())
        if missing := set(wanted) - {each.topic for each in found}:
            raise PipelineError(f"The archive has no record of {min(missing)!r} in that range")
        if to_topic and len(found) > 1:
            raise PipelineError("Several topics would be merged into one: choose one to replay")
        manifest = folder.read_manifest()
        known = manifest.ends if manifest else {}
        limits = [MAX_BATCH_BYTES]
        for extent in found:
            counts = [index + 1 for topic, index in known if topic == extent.topic]
            partition_count = max([extent.partitions, *counts])
            _prepare_target(link, to_topic or extent.topic, extent, partition_count)
            what = f"A record of {extent.topic!r}"
            limit = checked_limit(link, to_topic or extent.topic, extent.largest_bytes, what)
            limits.append(limit or MAX_BATCH_BYTES)
        send = partition_producer(link.settings, min(limits))
        result = ReplayResult(
            sum(each.records for each in found),
            {to_topic or each.topic: each.records for each in found},
            sum(each.at_zero for each in found),
        )
        log.info("replaying %s records", f"{result.records:,}")
        tasks = min(
            sum(each.partitions for each in found), 2 * spark.sparkContext.defaultParallelism
        )
        if found:
            target = F.lit(to_topic) if to_topic else F.col("topic")
            # librdkafka takes 0 for "now", so the nearest time that it can send is 1.
            time_ms = F.when(F.col("time_ms") == 0, 1).otherwise(F.col("time_ms"))
            (
                records.repartition(tasks, "topic", "partition")
                .sortWithinPartitions("topic", "partition", "offset")
                .select(target, "partition", time_ms, "key", "value", "headers")
                .foreachPartition(send)
            )
        return result


def _within(records: DataFrame, column: str, start: int | None, end: int | None) -> DataFrame:
    if start is not None:
        records = records.where(F.col(column) >= start)
    return records if end is None else records.where(F.col(column) < end)


def _within_times(records: DataFrame, start: datetime | None, end: datetime | None) -> DataFrame:
    start_ms, end_ms = (
        None if each is None else round(each.timestamp() * 1000) for each in (start, end)
    )
    # The dates spare Spark the folders outside the range.
    if start_ms is not None:
        records = records.where(F.expr(f"date >= date_from_unix_date({start_ms // _DAY_MS})"))
    if end_ms is not None:
        records = records.where(F.expr(f"date <= date_from_unix_date({end_ms // _DAY_MS})"))
    return _within(records, "time_ms", start_ms, end_ms)


def _prepare_target(link: BrokerLink, topic: str, extent: Row, partition_count: int) -> None:
    """A new topic gets the source's `partition_count`, so that each key keeps its partition."""
    ahead_ms = extent.newest_ms - time.time() * 1000
    configs = {"retention.ms": "-1"} | ({_MAX_AHEAD: str(2**63 - 1)} if ahead_ms > 0 else {})
    if topic not in link.topics() and (limit := link.size_limit(topic)):
        configs |= {limit[0]: str(extent.largest_bytes)} if extent.largest_bytes > limit[1] else {}
    if link.ensure_topic(topic, partition_count, configs):
        log.info("created topic %s, with %d partitions and retention.ms=-1", topic, partition_count)
        return
    if (count := link.partition_counts([topic])[topic]) < extent.partitions:
        raise PipelineError(
            f"Topic {topic!r} has {count} partitions and the records need {extent.partitions}: "
            "add partitions to it"
        )
    if link.topic_setting(topic, "message.timestamp.type") != "CreateTime":
        raise PipelineError(
            f"Topic {topic!r} would replace the timestamps: set message.timestamp.type=CreateTime"
        )
    if ahead_ms > 0 and int(link.topic_setting(topic, _MAX_AHEAD)) < ahead_ms:
        raise PipelineError(
            f"Topic {topic!r} would refuse records, as the newest is {ahead_ms / _DAY_MS:,.1f} "
            f"days ahead: raise its {_MAX_AHEAD}"
        )
    if extent.oldest_ms is None:
        return
    age_ms = time.time() * 1000 - extent.oldest_ms
    age = f"the oldest record is {age_ms / _DAY_MS:,.1f} days old"
    deletes = "delete" in link.topic_setting(topic, "cleanup.policy")
    if deletes and 0 <= int(link.topic_setting(topic, "retention.ms")) < age_ms:
        raise PipelineError(
            f"Retention would delete records from topic {topic!r} at once, as {age}: set "
            "retention.ms=-1 on it, or replay from a later time"
        )
    if int(link.topic_setting(topic, "message.timestamp.before.max.ms")) < age_ms:
        raise PipelineError(
            f"Topic {topic!r} would refuse records, as {age}: raise its "
            "message.timestamp.before.max.ms"
        )

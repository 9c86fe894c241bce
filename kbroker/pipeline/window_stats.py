"""The stats job: statistics per topic and event-time window."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kbroker.pipeline import streams, window_measures
from kbroker.pipeline.broker_link import BrokerLink
from kbroker.pipeline.compaction_guard import holding_compaction
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike
from kbroker.pipeline.record_sizes import sink_options
from kbroker.pipeline.selection import TopicSelection

log = logging.getLogger("kbroker.pipeline")

_MARK = "_stats"  # Shows that the folder's files are this job's to replace.


@dataclass
class TopicSummary:
    windows: int = 0
    records: int = 0
    bytes: int = 0
    busiest_window_records: int = 0
    most_distinct_keys: int = 0
    worst_skew: float = 0
    largest_record_bytes: int = 0
    hottest_key: str | None = None  # In any one window.
    hottest_key_records: int = 0


@dataclass
class StatsResult:
    """A summary of the windows that one run wrote."""

    group: str
    topics: dict[str, TopicSummary] = field(default_factory=dict)
    has_late_records: bool = False  # Left out, as their window had closed.


def stats(
    spark: SparkSession,
    to: PathLike | None = None,
    *,
    topics: str | Iterable[str] | None = None,
    pattern: str | None = None,
    to_topic: str | None = None,
    checkpoint: PathLike | None = None,
    window_s: float = 60,
    watermark_s: float = 600,
    once: bool = False,
    interval_s: float = 10,
    group: str | None = None,
    should_stop: Callable[[], bool] | None = None,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> StatsResult:
    """Writes a row for each topic and window, to Parquet under `to` or as JSON to `to_topic`.

    With `once`, it measures all that the topics hold. Otherwise it writes each window when the
    watermark passes it, until `should_stop()` is true. docs/pipeline.md lists the columns.
    """
    selection = TopicSelection.of(topics, pattern)
    if (to is None) == (to_topic is None):
        raise PipelineError("Give either a folder or a topic to write to")
    if window_s < 0.001 or watermark_s < 0 or interval_s < 0:
        raise PipelineError("The window must be 1 ms or more, and no time may be negative")
    if to_topic and not (once or checkpoint):
        raise PipelineError("Writing to a topic without end needs a checkpoint folder")
    with explained("Measuring"), BrokerLink(spark, bootstrap_servers, kafka_options) as link:
        names = selection.resolve(link, may_be_empty=not once)
        place = None if to is None else _claim(HadoopPath(spark, to), window_s, once)
        if to_topic:
            if to_topic in names:
                raise PipelineError(f"{to_topic!r} is among the topics that are measured")
            link.ensure_topic(to_topic, None, {})
        result = StatsResult(group or streams.default_group("stats", str(place or to_topic)))

        def write(tallies: DataFrame, folder: HadoopPath | None) -> None:
            counts = link.partition_counts(selection.resolve(link, may_be_empty=True))
            tallies.cache()
            rows = window_measures.measure(tallies, counts).cache()
            try:
                if _summarise(rows, result.topics) or once:
                    _write(rows, folder, to_topic, link)
                elif folder:  # A killed attempt at this batch may have had rows.
                    (folder / "_temporary").remove()
            finally:
                rows.unpersist()
                tallies.unpersist()

        if once:
            partitions = link.partitions(names)
            with holding_compaction(link, names):
                earliest, latest = link.earliest(partitions), link.latest(partitions)
                count = sum(latest.values()) - sum(earliest.values())
                log.info("measuring up to %s records", f"{count:,}")
                tallies = window_measures.tally(link.read(earliest, latest), window_s)
                write(tallies, place and place / "batch=0")
            streams.show_lag(link, result.group, latest)
            return result

        state = (
            HadoopPath(spark, checkpoint) if checkpoint else place and place / streams.CHECKPOINT
        )
        assert state is not None
        records = spark.readStream.options(**link.read_options, **selection.options).load(
            format="kafka", startingOffsets="earliest"
        )
        watched = records.withWatermark("timestamp", f"{round(watermark_s * 1000)} milliseconds")
        query = (
            window_measures.tally(watched, window_s)
            # A batch that is run again replaces its own folder.
            .writeStream.foreachBatch(lambda rows, n: write(rows, place and place / f"batch={n}"))
            .trigger(processingTime=f"{round(interval_s * 1000)} milliseconds")
            .start(checkpointLocation=state.uri)
        )

        def note(batches: list[dict[str, Any]]) -> None:
            operators = [each for batch in batches for each in batch["stateOperators"]]
            result.has_late_records |= any(each["numRowsDroppedByWatermark"] for each in operators)
            streams.show_lag(link, result.group, streams.committed_offsets(state))
            log.info("%d windows written", sum(each.windows for each in result.topics.values()))

        with streams.stopping(query):
            streams.follow(query, note, should_stop)
        return result


def _claim(place: HadoopPath, window_s: float, once: bool) -> HadoopPath:
    """Keeps a one-off run and a stream out of one folder, where they would count records twice."""
    mark, purpose = place / _MARK, b"once" if once else b"windows of %g s" % window_s
    if not mark.exists():
        if set(place.names()) - {f"{_MARK}.draft"}:
            raise PipelineError(f"{place} holds other files: choose a new or empty folder")
        mark.write(purpose)
    elif mark.read() != purpose:
        raise PipelineError(
            f"{place} holds statistics of another kind ({mark.read().decode(errors='replace')}): "
            "choose another folder"
        )
    return place


def _write(rows: DataFrame, folder: HadoopPath | None, topic: str | None, link: BrokerLink) -> None:
    ordered = rows.repartition(1).sortWithinPartitions("window_start", "topic")
    if folder:
        ordered.write.parquet(folder.uri, mode="overwrite")
        return
    key = F.concat_ws("@", "topic", F.unix_millis("window_start"))
    messages = ordered.select(key.alias("key"), F.to_json(F.struct("*")).alias("value"))
    assert topic is not None
    options = sink_options(link, topic, messages, "A window", {})
    messages.write.options(**options).save(format="kafka", topic=topic)


def _summarise(rows: DataFrame, topics: dict[str, TopicSummary]) -> bool:
    """Returns whether there is any row."""
    hottest = F.expr("try_element_at(hottest_keys, 1)")
    totals = rows.groupBy("topic").agg(
        F.count(F.lit(1)).alias("windows"),
        F.sum("records").alias("records"),
        F.sum("bytes").alias("bytes"),
        F.max("records").alias("busiest"),
        F.max("distinct_keys").alias("keys"),
        F.max("partition_skew").alias("skew"),
        F.max("size_max").alias("largest"),
        F.max_by(hottest, hottest["records"]).alias("hottest"),
    )
    found = totals.collect()
    for row in found:
        summary = topics.setdefault(row.topic, TopicSummary())
        summary.windows += row.windows
        summary.records += row.records
        summary.bytes += row.bytes
        summary.busiest_window_records = max(summary.busiest_window_records, row.busiest)
        summary.most_distinct_keys = max(summary.most_distinct_keys, row.keys)
        summary.worst_skew = max(summary.worst_skew, row.skew)
        summary.largest_record_bytes = max(summary.largest_record_bytes, row.largest)
        if row.hottest and row.hottest.records > summary.hottest_key_records:
            summary.hottest_key, summary.hottest_key_records = row.hottest.key, row.hottest.records
    return bool(found)

"""A window's statistics, in two aggregations, because a stream can keep only the first as state."""

from collections.abc import Mapping

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

HOTTEST_KEYS = 5
_WINDOW = ["topic", "window"]
_SIZE = "coalesce(length(key), 0) + coalesce(length(value), 0)"
# A key that is not plain text is shown in hex, so that every key can be written as JSON.
_KEY_TEXT = r"""CASE WHEN CAST(key AS STRING) RLIKE '[\\p{Cc}\\uFFFD]'
    THEN concat('0x', lower(hex(key))) ELSE CAST(key AS STRING) END"""


def tally(records: DataFrame, window_s: float) -> DataFrame:
    window = F.window("timestamp", f"{round(window_s * 1000)} milliseconds")
    like = records.groupBy("topic", window, "partition", "key", F.expr(_SIZE).alias("size"))
    return like.agg(F.count(F.lit(1)).alias("records"))


def measure(tallies: DataFrame, partition_counts: Mapping[str, int]) -> DataFrame:
    """`tallies` must hold every tally of each window."""
    sizes = tallies.groupBy(*_WINDOW).agg(
        F.sum("records").alias("total"),
        F.sum(F.col("records") * F.col("size")).alias("bytes"),
        F.expr("percentile(size, array(0.5, 0.9, 0.99), records)").alias("sizes"),
        F.max("size").alias("size_max"),
    )
    spread = (
        _records_by(tallies, "partition")
        .groupBy(*_WINDOW)
        .agg(F.max("records").alias("fullest"), F.count(F.lit(1)).alias("used_partitions"))
    )
    rank = F.row_number().over(Window.partitionBy(*_WINDOW).orderBy(F.desc("records"), "key"))
    entry = F.struct("rank", F.expr(_KEY_TEXT).alias("key"), "records")
    keys = (
        _records_by(tallies.where("key IS NOT NULL"), "key")
        .withColumn("rank", rank)
        .groupBy(*_WINDOW)
        .agg(
            F.count(F.lit(1)).alias("keys"),
            F.sort_array(F.collect_list(F.when(F.col("rank") <= HOTTEST_KEYS, entry))).alias("top"),
        )
    )
    counts = tallies.sparkSession.createDataFrame(
        list(partition_counts.items()), "topic STRING, partitions INT"
    )
    joined = sizes.join(spread, _WINDOW).join(keys, _WINDOW, "left")
    return joined.join(F.broadcast(counts), "topic", "left").selectExpr(
        "topic",
        "window.start AS window_start",
        "window.end AS window_end",
        "total AS records",
        "bytes",
        "coalesce(keys, 0) AS distinct_keys",
        "coalesce(transform(top, t -> struct(t.key AS key, t.records AS records)), array())"
        " AS hottest_keys",
        "fullest * greatest(partitions, used_partitions) / total AS partition_skew",
        "sizes[0] AS size_p50",
        "sizes[1] AS size_p90",
        "sizes[2] AS size_p99",
        "size_max",
    )


def _records_by(tallies: DataFrame, column: str) -> DataFrame:
    return tallies.groupBy(*_WINDOW, column).agg(F.sum("records").alias("records"))

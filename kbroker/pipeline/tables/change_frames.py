"""The steps on DataFrames of changes that the job and `verify` share."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from kbroker.columns.change_outcomes import Position, outcomes, outcomes_schema
from kbroker.columns.changes import Kind, changes_schema
from kbroker.columns.key_identity import KeyIdentities
from kbroker.columns.raw import KAFKA_FIELD

# Starts the reason of a rejected record whose key has since been written or deleted.
SUPERSEDED = "superseded: "
# An executor's Python holds one group of keys at a time.
_GROUP_CHANGES, _GROUP_BYTES = 100_000, 64 * 2**20


class Summary(NamedTuple):
    groups: int
    truncates: list[Position]  # The last one of each partition.
    has_lenders: bool


def summary_of(changes: DataFrame) -> Summary:
    kafka = F.col("row._kafka")
    place = F.struct(kafka.offset, F.unix_micros(kafka.timestamp), F.nvl("event_us", F.lit(-1)))
    found = (
        changes.groupBy(kafka.partition.alias("partition"))
        .agg(
            F.count("kind").alias("changes"),
            F.sum("size").alias("bytes"),
            F.count("lender").alias("lenders"),
            F.max(F.when(F.col("kind") == Kind.TRUNCATE.value, place)).alias("truncate"),
        )
        .collect()
    )
    count, size = sum(each.changes for each in found), sum(each.bytes or 0 for each in found)
    return Summary(
        math.ceil(max(count / _GROUP_CHANGES, size / _GROUP_BYTES, 1)),
        [
            Position(each.truncate[1], each.truncate[2], each.partition, each.truncate[0])
            for each in found
            if each.truncate
        ],
        any(each.lenders for each in found),
    )


def identified(rows: DataFrame, identities: KeyIdentities) -> DataFrame:
    """`_kafka` and `identity` of rows that have `_kafka`."""
    schema = pa.schema([KAFKA_FIELD, ("identity", pa.binary())])

    def identify(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            kafka = batch[KAFKA_FIELD.name]
            yield pa.record_batch([kafka, identities.of(kafka.field("key"))], schema=schema)

    return rows.select(KAFKA_FIELD.name).mapInArrow(identify, from_arrow_schema(schema))


def as_changes(
    keys: DataFrame, kind: Kind, columns: pa.Schema, rows: DataFrame | None = None
) -> DataFrame:
    """`keys` are from `identified`. With `rows`, the changes have the values of those."""
    if rows is None:
        changes = keys.select("identity", F.struct(KAFKA_FIELD.name).alias("row"))
    else:
        whole = rows.select(*position_of(), F.struct("*").alias("row"))
        changes = keys.select("identity", *position_of()).join(whole, ["partition", "offset"])
    return changes.withColumn("kind", F.lit(kind.value)).to(spark_schema(changes_schema(columns)))


def outcomes_of(changes: DataFrame, columns: pa.Schema, summary: Summary) -> DataFrame:
    """In `outcomes_schema`."""
    schema, truncates = changes_schema(columns), summary.truncates

    def work_out(group: pa.Table) -> pa.Table:
        arrays = [group[each.name].combine_chunks() for each in schema]
        return pa.table(outcomes(pa.record_batch(arrays, names=schema.names), truncates))

    # Records without a key have nothing to do with each other.
    spread = F.when(F.isnull("identity"), F.col("row._kafka.offset")).otherwise(F.hash("identity"))
    group = F.pmod(spread, F.lit(summary.groups))
    if summary.has_lenders and summary.groups > 1:
        moves = changes.where("lender != identity")
        moved = moves.select(F.explode(F.array("identity", "lender")).alias("identity")).distinct()
        changes = changes.join(moved.withColumn("is_moved", F.lit(True)), "identity", "left")
        group = F.when(F.col("is_moved"), -1).otherwise(group)
    result = spark_schema(outcomes_schema(schema.field("row").type))
    return changes.withColumn("group", group).groupBy("group").applyInArrow(work_out, result)


def position_of(kafka: str = KAFKA_FIELD.name) -> list[Column]:
    return [F.col(f"{kafka}.{name}").alias(name) for name in ("partition", "offset")]


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)

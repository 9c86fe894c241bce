"""Compares a table and its rejected table with the log, which it decodes as the job does."""

import logging
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.change_outcomes import Action
from kbroker.columns.changes import ChangeReader, Kind, changes_schema
from kbroker.columns.decoder import RecordDecoder
from kbroker.columns.framed import framed_groups
from kbroker.columns.raw import KAFKA_FIELD, RAW_SCHEMA
from kbroker.pipeline.broker_link import BrokerLink, Offsets
from kbroker.pipeline.compaction_guard import holding_compaction
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.findings import Finding, VerifyResult
from kbroker.pipeline.hadoop_paths import PathLike
from kbroker.pipeline.tables import change_frames
from kbroker.pipeline.tables.change_frames import as_changes, identified, position_of, spark_schema
from kbroker.pipeline.tables.decoded_batch import release
from kbroker.pipeline.tables.rejected_table import RejectedTable
from kbroker.pipeline.tables.schemas import columns_in
from kbroker.pipeline.tables.session import naming_missing_packages, table_session
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import TrackedTable

log = logging.getLogger("kbroker.pipeline")

_POSITION = ["partition", "offset"]
_MICROSECONDS = {
    "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
    "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}
# `record` and `row` are the log's digests of a record's bytes and of the row that it should be.
_OUTCOME = """CASE
    WHEN copies IS NULL THEN IF(is_wanted, 'missing', NULL)
    WHEN copies > 1 THEN 'duplicate'
    WHEN record IS NULL THEN IF(may_be_gone AND NOT is_outdated, 'gone', 'extra')
    WHEN is_rejected THEN IF(stored = record, 'rejected', 'different')
    WHEN is_outdated THEN 'extra'
    WHEN stored = row THEN 'same'
    ELSE 'different' END"""


def verify_table(
    spark: SparkSession,
    path: PathLike,
    topics: list[str],
    schema_registry: str | None,
    bootstrap_servers: str,
    kafka_options: Mapping[str, str] | None,
) -> VerifyResult:
    given = {name.removeprefix("kafka."): str(v) for name, v in (kafka_options or {}).items()}
    registry = None if schema_registry is None else SchemaRegistryClient(schema_registry, given)
    with (
        naming_missing_packages(),
        explained("Verifying"),
        BrokerLink(table_session(spark), bootstrap_servers, kafka_options) as link,
    ):
        table = TrackedTable(link.spark, path)
        rows = _rows_at_progress(table)
        topic = table.identity.topic
        if set(topics) - {topic}:
            raise PipelineError(f"{table.place} is of topic {topic!r} alone: leave out the topics")
        source = Source(link, topic)
        table.check_identity(table.identity._replace(topic_id=source.topic_id))
        log.info("comparing %s with topic %r", table.place, topic)
        comparison = _Comparison(source, table, rows, registry)
        try:
            with holding_compaction(link, [topic]):
                result = comparison.result()
        finally:
            for each in comparison.kept:
                release(each)
        for lost in table.progress.lost:
            count = lost.last - lost.first + 1
            result.findings.append(Finding("lost", *lost[:2], count, lost.first, lost.last))
        return result


def _rows_at_progress(table: TrackedTable) -> DataFrame:
    """Loads the table. Its job may commit meanwhile."""
    if not (table.place.exists() and table.load()):
        raise PipelineError(f"There is no table at {table.place}: check the path")
    if table.identity.mode == "rejected":
        raise PipelineError(f"{table.place} is verified with its table: leave out '.rejected'")
    reader = table.spark.read.format("delta").option("versionAsOf", table.loaded_version)
    return reader.load(table.place.uri)


class _Comparison:
    def __init__(
        self,
        source: Source,
        table: TrackedTable,
        rows: DataFrame,
        registry: SchemaRegistryClient | None,
    ) -> None:
        self.kept: list[DataFrame] = []
        self._source = source
        self._link = source.link
        self._table = table
        self._rows = rows
        self._registry = registry
        self._columns = columns_in(rows.schema)
        self._earliest, self._latest = source.earliest(), source.latest({})
        ends = table.progress.ends
        self._ends = {key: min(ends.get(key, 0), end) for key, end in self._latest.items()}
        rejected = RejectedTable(table)
        if rejected.load():
            rejected.check_topic(source.topic, source.topic_id)
            # Any later ones are of a batch that is not committed.
            self._rejects = rejected.read().where(_is_below(ends, "_kafka."))
        else:
            self._rejects = rows.select("_kafka", F.lit(b"").alias("value")).limit(0)

    def result(self) -> VerifyResult:
        starts = self._table.progress.starts
        firsts = {key: max(starts.get(key, 0), at) for key, at in self._earliest.items()}
        raw = self._keep(self._read(firsts, self._ends))
        self._require_registry(raw)
        is_append = self._table.identity.mode == "append"
        expected = self._of_append(raw) if is_append else self._of_keys(raw)
        kafka = F.struct(*KAFKA_FIELD.type.names)
        records = raw.select(*_POSITION, _digest(kafka, F.col("value")).alias("record"))
        stored = self._rows.select(*position_of(), _digest(F.struct("*")), F.lit(False)).union(
            self._rejects.select(
                *position_of(), _digest(F.col("_kafka"), F.col("value")), F.lit(True)
            )
        )
        copies = (
            stored.toDF(*_POSITION, "stored", "is_rejected")
            .groupBy(*_POSITION)
            .agg(
                F.count("stored").alias("copies"),
                *(F.first(name).alias(name) for name in ("stored", "is_rejected")),
            )
        )
        joined = copies.join(records, _POSITION, "full").join(expected, _POSITION, "full")
        may_be_gone = _is_below(self._source.earliest())  # Retention may have gone on meanwhile.
        if "compact" in self._link.topic_setting(self._source.topic, "cleanup.policy"):
            is_explained = F.lit(is_append) | F.col("is_rejected") | F.col("is_replaced_later")
            may_be_gone |= _is_below(self._ends) & is_explained
        outcomes = (
            joined.fillna(False, ["is_wanted", "is_outdated", "is_replaced_later"])
            .withColumn("may_be_gone", may_be_gone)
            .groupBy(F.expr(_OUTCOME).alias("kind"), "partition")
            .agg(F.count("offset"), F.min("offset"), F.max("offset"))
        )
        result = VerifyResult()
        for kind, *place in sorted(outcomes.where("kind IS NOT NULL").collect()):
            finding = Finding(kind, self._source.topic, *place)
            if kind in ("same", "rejected"):
                result.same += finding.offsets
                result.rejected += finding.offsets * (kind == "rejected")
            elif kind == "gone":
                result.gone_from_log += finding.offsets
            else:
                result.findings.append(finding)
        return result

    def _of_append(self, raw: DataFrame) -> DataFrame:
        decoder, columns = RecordDecoder(self._registry), self._columns

        def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield decoder.decode(batch.cast(RAW_SCHEMA), columns, evolve=False).rows

        rows = raw.mapInArrow(decode, spark_schema(columns.append(KAFKA_FIELD)))
        digests = rows.select(*position_of(), _digest(F.struct("*")).alias("row"))
        flags = {"is_wanted": True, "is_outdated": False, "is_replaced_later": False}
        everything = raw.select(*_POSITION).join(digests, _POSITION, "left")
        return everything.withColumns({name: F.lit(value) for name, value in flags.items()})

    def _of_keys(self, raw: DataFrame) -> DataFrame:
        """What the table would hold if the whole log came as one batch, after the rows whose
        records the log no longer has."""
        is_cdc, columns = self._table.identity.mode == "cdc", self._columns
        reader = ChangeReader(self._registry, self._source.topic, is_cdc=is_cdc)

        def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                yield reader.read(batch.cast(RAW_SCHEMA), columns, evolve=False)[0]

        changes = raw.mapInArrow(read, spark_schema(changes_schema(columns)))
        rejects = self._rejects.select(*position_of())
        placed = changes.select("*", *position_of("row._kafka"))
        changes = self._keep(placed.join(rejects, _POSITION, "left_anti").drop(*_POSITION))
        summary = change_frames.summary_of(changes)
        keys = self._keep(identified(self._rows, reader.identities)).select("*", *position_of())
        older = keys.join(raw, _POSITION, "left_anti")
        rejected_keys = identified(self._rejects, reader.identities)
        changes = changes.union(as_changes(older, Kind.STORED, columns, self._rows))
        changes = changes.union(as_changes(rejected_keys, Kind.STORED_REJECT, columns))
        if summary.has_lenders:  # The log may have lost the record that a large value came from.
            changes = changes.union(as_changes(keys, Kind.EARLIER, columns, self._rows))
        found = change_frames.outcomes_of(changes, columns, summary).select(
            *position_of("row._kafka"), "action", _digest(F.col("row")).alias("row")
        )
        later = self._read(self._ends, self._latest).select(
            F.struct(*KAFKA_FIELD.type.names).alias("_kafka")
        )
        later_keys = identified(later, reader.identities).select("identity")
        replaced = keys.join(later_keys, "identity", "left_semi").select(
            *_POSITION, F.lit(True).alias("is_replaced_later")
        )
        is_wanted = F.col("action").isin(Action.WRITE.value, Action.REJECT.value)
        wanted = found.where(F.col("action") != Action.SUPERSEDE.value).withColumn(
            "is_wanted", is_wanted
        )
        in_log = raw.select(*_POSITION, F.lit(True).alias("is_in_log"))
        expected = in_log.join(wanted, _POSITION, "full").join(replaced, _POSITION, "full")
        is_outdated = F.when(F.isnull("action"), F.col("is_in_log")).otherwise(~F.col("is_wanted"))
        return expected.withColumn("is_outdated", is_outdated).dropDuplicates(_POSITION)

    def _require_registry(self, raw: DataFrame) -> None:
        """Or every row that came from such a record would be a finding."""
        if self._registry is not None:
            return

        def framed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for group in framed_groups(batch, batch["value"]):
                    yield batch.select(_POSITION).take(group.positions)

        found = raw.mapInArrow(framed, "partition INT, offset BIGINT")
        if not found.join(self._rows.select(*position_of()), _POSITION, "left_semi").isEmpty():
            raise PipelineError(
                f"The rows of {self._table.place} were decoded by their schemas: give "
                "--schema-registry URL, or schema_registry= in Python"
            )

    def _read(self, starts: Offsets, ends: Offsets) -> DataFrame:
        starts = {key: min(max(starts[key], self._earliest[key]), end) for key, end in ends.items()}
        return self._link.read(starts, ends).select(*RAW_SCHEMA.names)

    def _keep(self, rows: DataFrame) -> DataFrame:
        self.kept.append(rows.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY))
        return self.kept[-1]


def _digest(*parts: Column) -> Column:
    """A null field is left out, so a row keeps its digest when the table gains columns."""
    named = (each.alias(str(number)) for number, each in enumerate(parts))
    return F.xxhash64(F.to_json(F.struct(*named), _MICROSECONDS))


def _is_below(offsets: Offsets, prefix: str = "") -> Column:
    if not offsets:
        return F.lit(False)
    by_partition = F.create_map(*(F.lit(n) for key, at in offsets.items() for n in (key[1], at)))
    bound = F.try_element_at(by_partition, F.col(f"{prefix}partition"))
    return F.col(f"{prefix}offset") < F.nvl(bound, F.lit(0))

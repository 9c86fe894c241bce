"""The archive job: copies topics to Parquet, each record exactly once."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming.query import StreamingQuery

from kbroker.pipeline import decoding, streams
from kbroker.pipeline.archive_folder import RAW_COLUMNS, ArchiveFolder, ArchiveManifest, OffsetRange
from kbroker.pipeline.avro_decoding import UNSEEN_ID
from kbroker.pipeline.broker_link import BrokerLink, Offsets
from kbroker.pipeline.compaction_guard import holding_compaction
from kbroker.pipeline.decoding import OTHER_FIELD, Decoding
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.failures import explained
from kbroker.pipeline.hadoop_paths import HadoopPath, PathLike
from kbroker.pipeline.leftovers import Leftovers
from kbroker.pipeline.losses import check_same_logs, newly_lost
from kbroker.pipeline.selection import TopicSelection
from kbroker.pipeline.writer_schemas import WriterSchemas, writer_schemas

log = logging.getLogger("kbroker.pipeline")

# A batch is the most work that a kill can undo.
MAX_BATCH_RECORDS = 20_000_000
_RECORDS_PER_WRITER = 500_000
_UTC_DATE = "date_from_unix_date(CAST(floor(unix_millis(timestamp) / 86400000) AS INT))"


@dataclass
class ArchiveResult:
    """The counts of one run."""

    group: str
    records: int = 0
    batches: int = 0
    quarantined: int = 0
    lost: list[OffsetRange] = field(default_factory=list)
    with_other_fields: int = 0  # Decoded JSON records that have a field which `data` lacks.


def archive(
    spark: SparkSession,
    to: PathLike,
    *,
    topics: str | Iterable[str] | None = None,
    pattern: str | None = None,
    once: bool = False,
    interval_s: float = 60,
    max_batch_records: int = MAX_BATCH_RECORDS,
    writers: int | None = None,
    decode: str | None = None,
    schema: str | None = None,
    registry_prefix: bool = False,
    schema_registry: str | None = None,
    schema_ids: Iterable[int] = (),
    group: str | None = None,
    should_stop: Callable[[], bool] | None = None,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> ArchiveResult:
    """Copies committed records to Parquet under `to`, from where the last run ended.

    It runs until `should_stop()` is true or, with `once`, until it has what was there at its
    start. docs/pipeline.md explains the arguments.
    """
    selection = TopicSelection.of(topics, pattern)
    if interval_s < 0 or max_batch_records < 1 or (writers is not None and writers < 1):
        raise PipelineError("The interval, the batch size and the writers must be positive")
    with explained("Archiving"), BrokerLink(spark, bootstrap_servers, kafka_options) as link:
        names = selection.resolve(link, may_be_empty=not once)
        partitions = link.partitions(names)
        earliest, latest = link.earliest(partitions), link.latest(partitions)
        folder = ArchiveFolder(spark, to)
        manifest = _manifest_for(folder, selection, earliest)
        check_same_logs(link, manifest, latest)
        if decode or schema or registry_prefix:
            sample = link.read(earliest, latest) if partitions else None
            _set_decoding(manifest, folder, sample, decode, schema, registry_prefix)
        backlog = sum(
            latest[key] - max(at, manifest.ends.get(key, 0)) for key, at in earliest.items()
        )
        log.info("archiving up to %s records to %s", f"{max(backlog, 0):,}", folder.place)
        needed = 1 + max(backlog, 0) // _RECORDS_PER_WRITER
        writers = writers or min(needed, spark.sparkContext.defaultParallelism)
        schemas = writer_schemas(manifest, schema_registry, schema_ids, kafka_options)
        run = _Run(
            link, folder, manifest, group or streams.default_group("archive", folder.place.uri)
        )
        # Otherwise a new id is rare, and is learnt when it fails a batch.
        if schemas and schemas.known is None and schemas.has_prefix:
            run.learn(schemas)
        rows = _rows(link, manifest, schemas, max_batch_records, writers)
        folder.prepare_to_write()
        # A run without an end reaches whatever replaces a record.
        with holding_compaction(link, names if once else []):
            while True:
                manifest.writer_schemas = schemas.known if schemas else None
                folder.write_manifest(manifest)
                if run.follow(rows, None if once else interval_s, should_stop):
                    return run.result
                if not (schemas and run.learn(schemas)):
                    raise PipelineError("A schema id went away while it was read: run this again")
                rows = _rows(link, manifest, schemas, max_batch_records, writers)


class _Run:
    def __init__(
        self, link: BrokerLink, folder: ArchiveFolder, manifest: ArchiveManifest, group: str
    ) -> None:
        self.result = ArchiveResult(group)
        self._link = link
        self._folder = folder
        self._manifest = manifest
        self._last_batch = -1
        self._leftovers: list[Leftovers] = []

    def follow(
        self, rows: DataFrame, interval_s: float | None, should_stop: Callable[[], bool] | None
    ) -> bool:
        """Returns False if a batch failed at a schema id for which `rows` is not planned."""
        self._find_leftovers()
        self.catch_up()
        with streams.stopping(_start(rows, self._folder.place, interval_s)) as query:
            try:
                streams.follow(query, self._note, should_stop)
            except StreamingQueryException as error:
                if UNSEEN_ID not in str(error):
                    raise
                self._note(streams.recent_batches(query))
                return False
        self.catch_up()
        self._find_leftovers()  # A task that Spark has retried leaves files too.
        return True

    def learn(self, schemas: WriterSchemas) -> bool:
        """Looks at the schema ids of the records that are not archived yet."""
        link, sink, ends = self._link, self._folder.sink, self._manifest.ends
        partitions = link.partitions(self._manifest.selection.resolve(link, may_be_empty=True))
        if not partitions:
            return False
        starts = {key: max(at, ends.get(key, 0)) for key, at in link.earliest(partitions).items()}
        whole = sink.by_size()[0] if schemas.known is None else set()
        archived = sink.read(whole, RAW_COLUMNS) if whole else None
        return schemas.learn(link.read(starts, link.latest(partitions)), archived)

    def _note(self, batches: list[dict[str, Any]]) -> None:
        result = self.result
        for batch in batches:
            if batch["batchId"] <= self._last_batch:
                continue
            self._last_batch = batch["batchId"]
            result.batches += 1
            result.records += batch["numInputRows"]
            others = batch.get("observedMetrics", {}).get(OTHER_FIELD)
            if others and others["records"]:
                if not result.with_other_fields:
                    log.warning(
                        "the schema lacks the field %s: only `value` has it", others["name"]
                    )
                result.with_other_fields += others["records"]
        self.catch_up()
        self._remove_leftovers()
        log.info("%s records archived", f"{result.records:,}")

    def _find_leftovers(self) -> None:
        self._leftovers = [Leftovers(self._folder.sink), Leftovers(self._folder.quarantine)]
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        for each in self._leftovers:
            each.remove()

    def catch_up(self) -> None:
        """Brings the manifest up to the committed batches. After a kill, the next run does so."""
        manifest, ends = self._manifest, streams.committed_offsets(self._folder.checkpoint)
        if not ends.items() <= manifest.ends.items():
            check_same_logs(self._link, manifest, ends)
            if manifest.decoding:
                self.result.quarantined += _quarantine(self._folder)
            for each in newly_lost(self._link, self._folder, manifest, ends):
                log.warning("%s were removed before they were archived", each)
                manifest.lost.append(each)
                self.result.lost.append(each)
            manifest.ends |= ends
            self._folder.write_manifest(manifest)
        streams.show_lag(self._link, self.result.group, ends)


def _manifest_for(
    folder: ArchiveFolder, selection: TopicSelection, earliest: Offsets
) -> ArchiveManifest:
    manifest = folder.read_manifest()
    if manifest is None:
        if set(folder.place.names()) - {"_ledger"}:
            raise PipelineError(f"{folder.place} holds other files: choose a new or empty folder")
        return ArchiveManifest(selection, None, dict(earliest), dict(earliest))
    before = manifest.selection
    # A topic that left and came back would be archived from its start again.
    if selection.pattern != before.pattern or not set(before.topics) <= set(selection.topics):
        raise PipelineError(
            f"{folder.place} archives {before.pattern or ','.join(before.topics)!r}, and topics "
            "can only be added to a list: keep those, or choose another folder"
        )
    added = set(selection.topics) - set(before.topics)
    starts = {key: offset for key, offset in earliest.items() if key[0] in added}
    manifest.selection = selection
    manifest.starts |= starts
    manifest.ends |= starts
    return manifest


def _set_decoding(
    manifest: ArchiveManifest,
    folder: ArchiveFolder,
    sample: DataFrame | None,
    format: str | None,
    schema: str | None,
    has_prefix: bool,
) -> None:
    """All files of an archive have the same columns, so the first run decides."""
    if format is None or format not in decoding.FORMATS:
        raise PipelineError(f"Say how to decode values: {' or '.join(decoding.FORMATS)}")
    # The quarantine is a stream over the archive, and Spark takes such a path for a pattern.
    if folder.place.literal != folder.place.uri:
        raise PipelineError(
            f"Spark cannot keep a quarantine under {folder.place}: to decode, choose a path "
            "without any of []{}*?\\"
        )
    if schema:
        schema = decoding.given_schema(folder.spark, format, schema)
    elif manifest.decoding:
        schema = manifest.decoding.schema
    elif format == "json" and sample is not None:
        schema = decoding.inferred_schema(sample, has_prefix)
    else:
        raise PipelineError("Give a schema: one is inferred only for JSON, from existing records")
    wanted = Decoding(format, schema, has_prefix)
    if wanted != manifest.decoding and folder.checkpoint.exists():
        raise PipelineError(
            f"{folder.place} was begun with another decoding: leave it out to keep that one, or "
            "choose another folder"
        )
    if wanted != manifest.decoding:
        manifest.decoding, manifest.writer_schemas = wanted, None


def _rows(
    link: BrokerLink,
    manifest: ArchiveManifest,
    schemas: WriterSchemas | None,
    max_batch_records: int,
    writers: int,
) -> DataFrame:
    records = (
        link.spark.readStream.options(**link.read_options, **manifest.selection.options)
        .load(format="kafka", startingOffsets="earliest", maxOffsetsPerTrigger=max_batch_records)
        .selectExpr(
            *("partition", "offset", "timestamp", "timestampType AS timestamp_type"),
            *("key", "value", "headers", "topic", f"{_UTC_DATE} AS date"),
        )
    )
    if manifest.decoding:
        others = F.count(OTHER_FIELD).alias("records"), F.min(OTHER_FIELD).alias("name")
        decoded = manifest.decoding.apply(records, schemas.writers if schemas else None)
        records = decoded.observe(OTHER_FIELD, *others).drop(OTHER_FIELD)
    # Each topic and date then gets at most one file per writer and batch.
    return records.repartition(writers, "topic", "partition")


def _start(rows: DataFrame, place: HadoopPath, interval_s: float | None) -> StreamingQuery:
    writer = rows.writeStream.partitionBy("topic", "date")
    if interval_s is None:
        writer = writer.trigger(availableNow=True)
    else:
        writer = writer.trigger(processingTime=f"{round(interval_s * 1000)} milliseconds")
    checkpoint = place / streams.CHECKPOINT
    return writer.start(place.uri, format="parquet", checkpointLocation=checkpoint.uri)


def _quarantine(folder: ArchiveFolder) -> int:
    """Quarantines with a stream over the archive's files, so each record is written once."""
    archived = folder.spark.readStream.schema(f"{RAW_COLUMNS}, decode_error STRING").parquet(
        folder.place.literal
    )
    bad = archived.where("decode_error IS NOT NULL").withColumnRenamed("decode_error", "reason")
    counted = bad.observe("bad", F.count(F.lit(1)).alias("records")).coalesce(1)
    batches: list[dict[str, Any]] = []
    with streams.stopping(_start(counted, folder.quarantine.place, None)) as query:
        streams.follow(query, batches.extend, None)
    return sum(int(each["observedMetrics"]["bad"]["records"]) for each in batches)

"""The modes upsert and cdc: each batch is one MERGE into a table with one row for each key."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from delta.tables import DeltaTable
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from kbroker.columns.change_events import NO_PRIMARY_KEY
from kbroker.columns.change_outcomes import Action, Position
from kbroker.columns.changes import ChangeReader, Kind, changes_schema, without_replaced
from kbroker.columns.raw import RAW_SCHEMA
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.tables.change_frames import (
    SUPERSEDED,
    Summary,
    as_changes,
    identified,
    outcomes_of,
    position_of,
    summary_of,
)
from kbroker.pipeline.tables.decoded_batch import DecodedBatch, release
from kbroker.pipeline.tables.decoding_task import DecodingTask, Report
from kbroker.pipeline.tables.planning import BatchPlan
from kbroker.pipeline.tables.progress import Progress
from kbroker.pipeline.tables.rejected_table import RejectedTable
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import TrackedTable
from kbroker.pipeline.tables.vanished_keys import vanished_rows

_POSITION = ["partition", "offset"]


@dataclass(frozen=True)
class ChangeTask(DecodingTask):
    """Its output is in `changes_schema`."""

    decoder: ChangeReader

    @property
    def schema(self) -> pa.Schema:
        return changes_schema(self.columns)

    def run(self, batches: Iterable[pa.RecordBatch], report: Report) -> Iterator[pa.RecordBatch]:
        for raw in batches:
            changes, report.columns = self.decoder.read(
                raw.cast(RAW_SCHEMA), report.columns, evolve=self.evolve
            )
            rejected = pc.equal(changes["kind"], Kind.REJECT.value).true_count
            report.rows += len(changes) - rejected
            report.rejected += rejected
            if self.holds_all(report):
                yield changes if self.decoder.is_cdc else without_replaced(changes)


@dataclass
class _Merge(DecodedBatch):
    """`outcomes` is in `outcomes_schema`."""

    records: DataFrame  # The batch's changes.
    new_rejects: DataFrame
    truncates: list[Position]
    has_work: bool

    @property
    def rejected(self) -> DataFrame:
        return self.new_rejects

    def positions(self) -> DataFrame:
        return self.records.select("row._kafka.topic", *position_of("row._kafka"))


class MergeWriter:
    is_keyed = True

    def __init__(self, decoder: ChangeReader) -> None:
        self.decoder = decoder

    def task(self, columns: pa.Schema, evolve: bool, with_outcomes: bool) -> DecodingTask:
        return ChangeTask(self.decoder, columns, evolve, with_outcomes=True)

    @contextmanager
    def prepared(
        self,
        batch: DecodedBatch,
        plan: BatchPlan | None,
        source: Source,
        table: TrackedTable,
        rejected: RejectedTable,
    ) -> Iterator[DecodedBatch]:
        """Works out what the batch does to the two tables. Without a plan it is a retry."""
        assert batch.outcomes is not None
        records = changes = batch.outcomes
        columns, has_rejects = batch.report.columns, rejected.begin().file_count > 0
        is_superseded = F.col("reason").startswith(SUPERSEDED)
        superseded = None
        if plan is None:
            marked = rejected.read().where(is_superseded).select(*position_of())
            placed = records.select("*", *position_of("row._kafka"))
            changes = placed.join(marked, _POSITION, "left_anti").drop(*_POSITION)
            superseded = placed.join(marked, _POSITION, "left_semi")
        summary = summary_of(changes)
        open_rejects = rejected.read().where(~is_superseded) if plan and has_rejects else None
        if plan and batch.report.rows + batch.report.rejected < plan.size:
            changes = self._with_vanished(changes, columns, plan, source, table, open_rejects)
        changes = self._with_stored(changes, columns, summary, table, open_rejects)
        outcomes = outcomes_of(changes, columns, summary)
        outcomes = outcomes.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
        try:
            counts = self._checked_counts(outcomes, table, summary)
            if Action.SUPERSEDE in counts:
                _mark_superseded(rejected, outcomes)
            rejects = _as_rejected(outcomes.where(_is(Action.REJECT)), F.col("is_superseded"))
            count = counts.get(Action.REJECT, 0)
            if superseded is not None:  # Those that decode now have nothing left to do.
                still = superseded.where(F.col("kind") == Kind.REJECT.value)
                rejects = rejects.union(_as_rejected(still, F.lit(True)))
                count += still.count()
            report = replace(
                batch.report, rows=batch.report.rows + batch.report.rejected - count, rejected=count
            )
            has_work = bool(summary.truncates or counts.keys() & {Action.WRITE, Action.DELETE})
            yield _Merge(
                batch.transaction, report, outcomes, records, rejects, summary.truncates, has_work
            )
        finally:
            release(outcomes)

    def write(self, table: TrackedTable, batch: DecodedBatch, progress: Progress) -> None:
        assert isinstance(batch, _Merge) and batch.outcomes is not None
        if not batch.has_work:
            table.commit(batch.transaction, progress)
            return
        if not (batch.transaction.file_count or batch.truncates):
            rows = batch.outcomes.where(_is(Action.WRITE)).select("row.*")
            batch.transaction.write_files(rows)
            table.commit(batch.transaction, progress)
            return
        # No column of a table has a space in its name.
        source = batch.outcomes.where(_is(Action.WRITE) | _is(Action.DELETE)).select(
            "row.*", F.col("stored_key").alias("stored key"), _is(Action.DELETE).alias("is delete")
        )
        with table.committing(batch.transaction, progress):
            merge = (
                DeltaTable.forPath(table.spark, table.place.uri)
                .alias("the table")
                .merge(source.alias("the batch"), "`the table`._kafka.key = `stored key`")
                .whenMatchedDelete("`is delete`")
                .whenMatchedUpdateAll()
                .whenNotMatchedInsertAll("NOT `is delete`")
            )
            if batch.truncates:
                merge = merge.whenNotMatchedBySourceDelete(_is_truncated(batch.truncates))
            merge.execute()

    def _with_vanished(
        self,
        changes: DataFrame,
        columns: pa.Schema,
        plan: BatchPlan,
        source: Source,
        table: TrackedTable,
        open_rejects: DataFrame | None,
    ) -> DataFrame:
        """Adds a delete, right behind its last known record, for each key that the log has lost."""
        known = table.read().select("_kafka")
        if open_rejects is not None:
            known = known.union(open_rejects.select("_kafka"))
        if (gone := vanished_rows(source, known, [index for _, index in plan.starts])) is None:
            return changes
        behind = F.col("_kafka").withField("offset", F.col("_kafka.offset") + 1).alias("_kafka")
        keys = identified(gone.select(behind), self.decoder.identities)
        return changes.union(as_changes(keys, Kind.DELETE, columns))

    def _with_stored(
        self,
        changes: DataFrame,
        columns: pa.Schema,
        summary: Summary,
        table: TrackedTable,
        open_rejects: DataFrame | None,
    ) -> DataFrame:
        """Adds what the two tables hold for the keys that the changes concern."""
        wanted = changes.select(F.explode(F.array("identity", "lender")).alias("identity"))
        if table.begin().file_count:
            rows = table.read()
            keys = identified(rows, self.decoder.identities).join(wanted, "identity", "left_semi")
            lenders = rows if summary.has_lenders else None
            changes = changes.union(as_changes(keys, Kind.STORED, columns, lenders))
        if open_rejects is not None:
            keys = identified(open_rejects, self.decoder.identities).where("identity IS NOT NULL")
            if not summary.truncates:
                keys = keys.join(wanted, "identity", "left_semi")
            changes = changes.union(as_changes(keys, Kind.STORED_REJECT, columns))
        return changes

    def _checked_counts(
        self, outcomes: DataFrame, table: TrackedTable, summary: Summary
    ) -> dict[str, int]:
        """The number of each action. Raises if the source table cannot be followed by its keys."""
        names = F.json_object_keys(F.col("identity").try_cast("string"))
        has_names = _is(Action.WRITE) & F.lit(self.decoder.is_cdc)
        found = outcomes.groupBy(
            "action",
            (F.col("reason") == NO_PRIMARY_KEY).alias("lacks_key"),
            F.when(has_names, names).alias("names"),
        )
        counts, keys, lacks_key = dict[str, int](), set[tuple[str, ...]](), False
        for action, is_keyless, key_names, count in found.count().collect():
            counts[action] = counts.get(action, 0) + count
            lacks_key |= bool(is_keyless)
            if key_names:
                keys.add(tuple(key_names))
        has_files = table.begin().file_count > 0
        if lacks_key and counts.keys() == {Action.REJECT} and not has_files:
            raise PipelineError(
                f"Topic {table.identity.topic!r} cannot be kept in mode cdc: {NO_PRIMARY_KEY}"
            )
        if keys and has_files and not summary.truncates:
            stored = [each.key for each in table.read().select("_kafka.key").head(1)]
            for identity in self.decoder.identities.of(pa.array(stored, pa.binary())).to_pylist():
                keys.update(_key_names(identity))
        if len(keys) > 1:
            shown = " and ".join(f"({', '.join(each)})" for each in sorted(keys)[:2])
            raise PipelineError(
                f"The primary key's columns have changed, as there are keys of {shown}, so changes "
                "cannot be matched to rows: take a new snapshot into a new topic and folder"
            )
        return counts


def _key_names(identity: bytes) -> list[tuple[str, ...]]:
    try:
        return [tuple(json.loads(identity).keys())]
    except (ValueError, AttributeError):
        return []


def _is(action: Action) -> Column:
    return F.col("action") == action.value


def _as_rejected(rows: DataFrame, is_superseded: Column) -> DataFrame:
    return rows.select("row._kafka", "value", _reason(is_superseded))


def _reason(is_superseded: Column) -> Column:
    prefix = F.when(is_superseded, SUPERSEDED).otherwise("")
    return F.concat(prefix, "reason").alias("reason")


def _mark_superseded(rejected: RejectedTable, outcomes: DataFrame) -> None:
    """The table has no trace of a deleted key, so only this mark stops a retry from reviving it.
    It is true whether or not the batch is then committed."""
    marks = outcomes.where(_is(Action.SUPERSEDE)).select(*position_of("row._kafka"), "action")
    rows = rejected.read().select("*", *position_of()).join(marks, _POSITION, "left")
    marked = rows.select("_kafka", "value", _reason(F.isnotnull("action")))
    rejected.replace_rows(marked, rejected.progress)


def _is_truncated(truncates: list[Position]) -> Column:
    """As `Position.is_before` has it, for a row of the table."""
    kafka, result = F.col("`the table`._kafka"), F.lit(False)
    for each in truncates:
        is_older = F.unix_micros(kafka.timestamp) <= each.time_us
        result |= F.when(kafka.partition == each.partition, kafka.offset < each.offset).otherwise(
            is_older
        )
    return result

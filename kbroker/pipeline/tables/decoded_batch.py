"""Decodes a batch on the executors, and gives the table the columns that it needs.

The common batch has no new column and no rejected record. It is decoded straight into the files of
a transaction. Any other batch is found out by that attempt, and is decoded again: into new files,
or onto the executors' disks, so that its rows and its rejected records come from one decoding."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark import AccumulatorParam, StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from kbroker.columns.evolution import merge_columns
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.tables.decoding_task import DecodingTask, Report
from kbroker.pipeline.tables.delta_log import Transaction
from kbroker.pipeline.tables.large_records import until_marker, without_byte_limit
from kbroker.pipeline.tables.schemas import columns_in, table_schema
from kbroker.pipeline.tables.tracked_table import TrackedTable
from kbroker.pipeline.tables.widening import widen


@dataclass
class DecodedBatch:
    transaction: Transaction  # It has the new schema, and is not yet committed.
    report: Report
    outcomes: DataFrame | None  # None if the rows are in the transaction's files already.
    had_large_records: bool = field(default=False, kw_only=True)

    @property
    def rows(self) -> DataFrame:
        assert self.outcomes is not None
        return self.outcomes.where("row IS NOT NULL").select("row.*")

    @property
    def rejected(self) -> DataFrame:
        assert self.outcomes is not None
        return self.outcomes.where("rejected IS NOT NULL").select("rejected.*")

    def positions(self) -> DataFrame:
        """The topic, partition and offset of each record that was read."""
        if self.outcomes is None:
            kafka = self.transaction.written_rows().select("_kafka")
        else:
            either = F.coalesce("row._kafka", "rejected._kafka")
            kafka = self.outcomes.select(either.alias("_kafka"))
        return kafka.select("_kafka.topic", "_kafka.partition", "_kafka.offset")


@contextmanager
def decoded_batch(
    table: TrackedTable,
    new_task: Callable[[pa.Schema, bool, bool], DecodingTask],
    raw: DataFrame,
    *,
    with_outcomes: bool,
    expects_large_records: bool,
    sample: DataFrame | None = None,
) -> Iterator[DecodedBatch]:
    """`raw` has RAW_SCHEMA. A `sample` of it gives a table without columns its first ones."""
    transaction = table.begin()
    task = new_task(columns_in(transaction.schema), True, with_outcomes)
    task = replace(task, takes_large_records=expects_large_records)
    if sample is not None and not task.columns.names:
        with _input(sample, task) as records:
            rows, reports = _decoded(records, task)
            rows.write.format("noop").mode("append").save()
        found = _combined(reports.value, task)
        task = replace(task, columns=found.columns)
        if found.is_cut_short:
            task = replace(task, takes_large_records=True)
    while not task.holds_all((batch := _attempt(transaction, raw, task)).report):
        transaction.delete_written_files()
        release(batch.outcomes)
        if batch.report.is_cut_short:
            task = replace(task, takes_large_records=True)
        elif task.evolve:
            schema = widen(table, table.begin().schema, table_schema(batch.report.columns))
            task = replace(task, columns=columns_in(schema), evolve=False)
        task = replace(task, with_outcomes=task.with_outcomes or batch.report.rejected > 0)
        transaction = table.begin()
    try:
        yield batch
    finally:
        release(batch.outcomes)


def _attempt(transaction: Transaction, raw: DataFrame, task: DecodingTask) -> DecodedBatch:
    if task.columns != columns_in(transaction.schema):
        transaction.describe(table_schema(task.columns))
    outcomes = None
    with _input(raw, task) as records:
        rows, reports = _decoded(records, task)
        if task.with_outcomes:
            # Not a cache: Spark would decode a lost part again, and perhaps with another outcome.
            outcomes = rows.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
        else:
            transaction.write_files(rows)
    report = _combined(reports.value, task)
    return DecodedBatch(transaction, report, outcomes, had_large_records=task.takes_large_records)


def _input(raw: DataFrame, task: DecodingTask) -> AbstractContextManager[DataFrame]:
    return nullcontext(raw) if task.takes_large_records else without_byte_limit(raw)


def release(checkpointed: DataFrame | None) -> None:
    if checkpointed is not None:
        checkpointed._jdf.logicalPlan().rdd().unpersist(False)


class _ByTask(AccumulatorParam[dict[int, Report]]):
    """A task that runs twice counts once."""

    def zero(self, value: dict[int, Report]) -> dict[int, Report]:
        return {}

    def addInPlace(self, value1: dict[int, Report], value2: dict[int, Report]) -> dict[int, Report]:
        value1.update(value2)
        return value1


def _decoded(raw: DataFrame, task: DecodingTask) -> tuple[DataFrame, Any]:
    """The task's output, and an accumulator that has the reports once that is computed."""
    reports = raw.sparkSession.sparkContext.accumulator({}, _ByTask())

    def decode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        context, report = TaskContext.get(), Report(task.columns)
        assert context is not None
        yield from task.run(until_marker(batches, report), report)
        reports.add({context.partitionId(): report})

    return raw.mapInArrow(decode, from_arrow_schema(task.schema, True)), reports


def _combined(by_task: dict[int, Report], task: DecodingTask) -> Report:
    if not by_task:  # Spark only logs a failure to deliver them.
        raise PipelineError("Spark's tasks did not report what they decoded: run this again")
    reports = [by_task[number] for number in sorted(by_task)]
    return Report(
        reduce(merge_columns, (each.columns for each in reports), task.columns),
        sum(each.rows for each in reports),
        sum(each.rejected for each in reports),
        any(each.is_cut_short for each in reports),
    )

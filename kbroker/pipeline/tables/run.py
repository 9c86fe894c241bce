"""One run of the job: it opens the two tables, and commits batch after batch."""

import logging
from dataclasses import dataclass, field, replace

import pyarrow as pa

from kbroker.columns.raw import RAW_SCHEMA
from kbroker.pipeline import streams
from kbroker.pipeline.archive_folder import OffsetRange
from kbroker.pipeline.broker_link import Offsets
from kbroker.pipeline.tables.decoded_batch import decoded_batch
from kbroker.pipeline.tables.maintenance import Maintenance
from kbroker.pipeline.tables.maintenance_policy import MIN_FILES_TO_MERGE
from kbroker.pipeline.tables.planning import BatchPlan, plan_batch
from kbroker.pipeline.tables.progress import Progress
from kbroker.pipeline.tables.rejected_table import RejectedTable
from kbroker.pipeline.tables.schemas import table_schema
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import Identity, TrackedTable
from kbroker.pipeline.tables.writers import Writer

log = logging.getLogger("kbroker.pipeline")


@dataclass
class TableResult:
    """The counts of one run."""

    group: str
    records: int = 0  # Read from the topic, and not rejected.
    batches: int = 0
    rejected: int = 0
    recovered: int = 0  # Rejected earlier, and accepted when tried again.
    lost: list[OffsetRange] = field(default_factory=list)


class Run:
    def __init__(self, source: Source, table: TrackedTable, writer: Writer, group: str) -> None:
        self.result = TableResult(group)
        self._source = source
        self._table = table
        self._rejected = RejectedTable(table)
        self._writer = writer
        self._had_rejected = False
        self._had_large_records = False
        self._maintenance = Maintenance(table), Maintenance(self._rejected)
        self._batches_behind = 0  # In a row, that did not reach their targets.

    def open(self, mode: str, keep_history_s: float | None) -> None:
        """Checks all that can refuse the run before it writes."""
        source, table, rejected = self._source, self._table, self._rejected
        identity = Identity(source.topic, source.topic_id, mode)
        if exists := table.load():
            table.check_identity(identity)
            source.latest(table.progress.ends)
        if has_rejected := rejected.load():
            rejected.check_topic(source.topic, source.topic_id)
        if not exists:
            starts = source.earliest()
            progress = Progress(source.topic, starts, dict(starts))
            table.create(identity, table_schema(pa.schema([])), progress)
        rejected.open(has_rejected)
        if keep_history_s is not None:
            for each in self._maintenance:
                each.keep_history(keep_history_s)
        self._show_lag()

    def latest(self) -> Offsets:
        return self._source.latest(self._table.progress.ends)

    def write_next_batch(self, targets: Offsets, max_records: int) -> bool:
        """Returns whether the table has reached the targets."""
        table = self._table
        if self._batches_behind % MIN_FILES_TO_MERGE == 0:
            for each in self._maintenance:
                each.run()
        if self._writer.is_keyed and len(targets) > 1:
            # A delete leaves no trace, so the key's older record in another partition, if a later
            # batch had it, would bring the key back.
            max_records = sum(targets.values()) + 1
        plan = plan_batch(table.progress.ends, self._source.earliest(), targets, max_records)
        if plan.starts:
            self._write(plan)
        elif plan.lost:
            self._source.latest(plan.ends)
            table.commit(table.begin(), table.progress.advanced(plan.ends, plan.lost))
            self._report(plan.lost)
        is_done = all(table.progress.ends.get(key, 0) >= end for key, end in targets.items())
        self._batches_behind = 0 if is_done else self._batches_behind + 1
        return is_done

    def retry_rejected(self) -> None:
        table = self._table
        raw = self._rejected.read().select("_kafka.*", "value").select(*RAW_SCHEMA.names)
        if raw.isEmpty():
            return
        with (
            decoded_batch(
                table, self._writer.task, raw, with_outcomes=True, expects_large_records=True
            ) as decoded,
            self._writer.prepared(decoded, None, self._source, table, self._rejected) as batch,
        ):
            progress = replace(table.progress, retries=table.progress.retries + 1)
            self._writer.write(table, batch, progress)
            self._rejected.finish_retry(batch.rejected)
        self.result.recovered += batch.report.rows
        self.result.rejected += batch.report.rejected

    def _write(self, plan: BatchPlan) -> None:
        source, table, writer = self._source, self._table, self._writer
        # A topic with rejected records is likely to have more.
        with_outcomes = self._had_rejected
        raw, sample = source.records(plan), source.sample(plan)
        with (
            decoded_batch(
                table,
                writer.task,
                raw,
                with_outcomes=with_outcomes,
                expects_large_records=self._had_large_records,
                sample=sample,
            ) as read,
            writer.prepared(read, plan, source, table, self._rejected) as batch,
        ):
            source.latest(plan.ends)
            lost = plan.lost + source.lost_while_read(plan, batch)
            if batch.report.rejected:
                self._rejected.append(batch.rejected, plan.ends)
            writer.write(table, batch, table.progress.advanced(plan.ends, lost))
        self._had_rejected = batch.report.rejected > 0
        self._had_large_records = read.had_large_records
        self.result.batches += 1
        self.result.records += batch.report.rows
        self.result.rejected += batch.report.rejected
        log.info("%s records written, %s rejected", *map("{:,}".format, self._counts()))
        self._report(lost)

    def _counts(self) -> tuple[int, int]:
        return self.result.records, self.result.rejected

    def _report(self, lost: list[OffsetRange]) -> None:
        for each in lost:
            log.warning("%s were removed before they were read", each)
        self.result.lost += lost
        self._show_lag()

    def _show_lag(self) -> None:
        streams.show_lag(self._source.link, self.result.group, self._table.progress.ends)

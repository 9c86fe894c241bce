"""What each mode does with a batch."""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import pyarrow as pa

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.changes import ChangeReader
from kbroker.columns.decoder import RecordDecoder
from kbroker.pipeline.tables.decoded_batch import DecodedBatch
from kbroker.pipeline.tables.decoding_task import DecodingTask
from kbroker.pipeline.tables.merge_writer import MergeWriter
from kbroker.pipeline.tables.planning import BatchPlan
from kbroker.pipeline.tables.progress import Progress
from kbroker.pipeline.tables.rejected_table import RejectedTable
from kbroker.pipeline.tables.source import Source
from kbroker.pipeline.tables.tracked_table import TrackedTable

MODES = "append", "upsert", "cdc"


class Writer(Protocol):
    is_keyed: bool  # Whether the table has one row for each key.

    def task(self, columns: pa.Schema, evolve: bool, with_outcomes: bool) -> DecodingTask: ...

    def prepared(
        self,
        batch: DecodedBatch,
        plan: BatchPlan | None,
        source: Source,
        table: TrackedTable,
        rejected: RejectedTable,
    ) -> AbstractContextManager[DecodedBatch]:
        """The batch with all of its rejected records. A retry has no plan."""

    def write(self, table: TrackedTable, batch: DecodedBatch, progress: Progress) -> None:
        """Commits `batch.transaction`, by `table.commit` or, for a MERGE, `table.committing`."""


class AppendWriter:
    is_keyed = False

    def __init__(self, decoder: RecordDecoder) -> None:
        self._decoder = decoder

    def task(self, columns: pa.Schema, evolve: bool, with_outcomes: bool) -> DecodingTask:
        return DecodingTask(self._decoder, columns, evolve, with_outcomes)

    def prepared(self, batch: DecodedBatch, *_: object, **__: object) -> nullcontext[DecodedBatch]:
        return nullcontext(batch)

    def write(self, table: TrackedTable, batch: DecodedBatch, progress: Progress) -> None:
        if batch.outcomes is not None and batch.report.rows:
            batch.transaction.write_files(batch.rows)
        table.commit(batch.transaction, progress)


def writer_for(mode: str, registry: SchemaRegistryClient | None, topic: str) -> Writer:
    if mode == "append":
        return AppendWriter(RecordDecoder(registry))
    return MergeWriter(ChangeReader(registry, topic, is_cdc=mode == "cdc"))

"""What each mode does with a decoded batch."""

from collections.abc import Callable
from typing import Protocol

from kbroker.columns.decoder import RecordDecoder
from kbroker.pipeline.tables.decoded_batch import DecodedBatch
from kbroker.pipeline.tables.decoding_task import Decoder
from kbroker.pipeline.tables.progress import Progress
from kbroker.pipeline.tables.tracked_table import TrackedTable


class Writer(Protocol):
    @property
    def decoder(self) -> Decoder:
        """Runs on the executors. A mode's own reasons to reject a record belong here."""

    @property
    def needs_changes(self) -> bool:
        """Whether `write` reads `batch.changes`. Otherwise the rows may be written already."""

    def write(self, table: TrackedTable, batch: DecodedBatch, progress: Progress) -> None:
        """Commits `batch.transaction`, by `table.commit` or, for a MERGE, `table.committing`."""


class AppendWriter:
    needs_changes = False

    def __init__(self, decoder: RecordDecoder) -> None:
        self.decoder = decoder

    def write(self, table: TrackedTable, batch: DecodedBatch, progress: Progress) -> None:
        if batch.outcomes is not None and batch.report.rows:
            batch.transaction.write_files(batch.changes.select("row.*"))
        table.commit(batch.transaction, progress)


WRITERS: dict[str, Callable[[RecordDecoder], Writer]] = {"append": AppendWriter}

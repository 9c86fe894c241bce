"""Joins a selection's rows into one table."""

import logging
from collections.abc import Iterable

import pyarrow as pa

from kbroker.columns.evolution import conform
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA
from kbroker.errors import KbrokerError
from kbroker.frames.rows import Chunk, RowReader, first_rejection

log = logging.getLogger(__name__)


def read_table(reader: RowReader, on_rejected: str) -> tuple[pa.Table, pa.Table]:
    """Returns the rows, and the rejected records."""

    def join(chunks: Iterable[Chunk]) -> tuple[pa.Table, pa.Table]:
        taken = []
        for chunk in chunks:
            if len(chunk.rejected) and on_rejected == "raise":
                raise KbrokerError(
                    f"cannot make a row of {first_rejection(chunk.rejected)}; pass "
                    "rejected='skip' to leave out such records, or rejected='return' to get them"
                )
            taken.append(chunk)
        rows = [conform(each.rows, reader.columns) for each in taken]
        return (
            pa.Table.from_batches(rows, reader.columns.append(KAFKA_FIELD)),
            pa.Table.from_batches([each.rejected for each in taken], REJECTED_SCHEMA),
        )

    rows, rejected = reader.read(join)
    if len(rejected) and on_rejected == "skip":
        log.warning(
            "skipped records: %d; the first is %s", len(rejected), first_rejection(rejected)
        )
    return rows, rejected

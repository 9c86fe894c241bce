"""What an executor does with one task's records: it decodes them, and reports what they need."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from kbroker.columns.decoder import Decoded, RecordDecoder
from kbroker.columns.raw import KAFKA_FIELD, RAW_SCHEMA, REJECTED_SCHEMA


@dataclass
class Report:
    columns: pa.Schema  # Those that the records need.
    rows: int = 0
    rejected: int = 0
    is_cut_short: bool = False  # By a large record, so the rest of the report is incomplete.


@dataclass(frozen=True)
class DecodingTask:
    decoder: RecordDecoder
    columns: pa.Schema
    evolve: bool
    with_outcomes: bool
    takes_large_records: bool = False

    @property
    def schema(self) -> pa.Schema:
        """The table's rows or, `with_outcomes`, each record as either a row or a rejected one."""
        row = self.columns.append(KAFKA_FIELD)
        if not self.with_outcomes:
            return row
        rejected = pa.struct(REJECTED_SCHEMA)
        return pa.schema({"row": pa.struct(row), "rejected": rejected})

    def run(self, batches: Iterable[pa.RecordBatch], report: Report) -> Iterator[pa.RecordBatch]:
        """The output ends at the first record that it has no place for, and the report goes on."""
        for raw in batches:
            decoded = self.decoder.decode(raw.cast(RAW_SCHEMA), report.columns, evolve=self.evolve)
            report.columns = decoded.columns
            report.rows += decoded.rows.num_rows
            report.rejected += decoded.rejected.num_rows
            if self.holds_all(report):
                yield from self._output(decoded)

    def holds_all(self, report: Report) -> bool:
        has_places = report.columns == self.columns and (self.with_outcomes or not report.rejected)
        return has_places and not report.is_cut_short

    def _output(self, decoded: Decoded) -> Iterator[pa.RecordBatch]:
        if not self.with_outcomes:
            yield from pa.table(decoded.rows).to_batches()
            return
        if decoded.rows.num_rows:
            yield from self._outcomes(row=decoded.rows.to_struct_array())
        if decoded.rejected.num_rows:
            yield from self._outcomes(rejected=decoded.rejected.to_struct_array())

    def _outcomes(self, **given: pa.Array) -> list[pa.RecordBatch]:
        count = len(next(iter(given.values())))
        arrays = [given.get(each.name, pa.nulls(count, each.type)) for each in self.schema]
        return list(pa.table(arrays, schema=self.schema).to_batches())

"""Reads plain JSON values in bulk.

Arrow's reader is given the columns and infers nothing. Where it fails, the range is halved until
a few records are left, and `JsonColumns` decides on those. Arrow then goes on behind them.
"""

import logging
import re
from bisect import bisect_left
from codecs import BOM_UTF8
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kbroker.columns.evolution import MisfitError, fit, struct_of
from kbroker.columns.json_columns import MAX_FIELDS, VALUE_FIELD, JsonColumns
from kbroker.columns.names import FieldPath, shown

log = logging.getLogger(__name__)

_MIN_WINDOW, _FIRST_WINDOW, _MAX_WINDOW = 256, 2048, 32_768  # Records in one call of Arrow.
_MAX_WINDOW_BYTES = 1 << 30
_FEW_RECORDS = 32  # Python reads about this many in the time that one call of Arrow costs.
_MAX_RUN = 2048  # Records that Python reads before Arrow is tried again.
_FAILED_ROW = re.compile(r" in row (\d+)$")


class JsonRows(NamedTuple):
    rows: pa.StructArray  # One for each value. It is of no use where the value has a reason.
    reasons: dict[int, str]
    columns: pa.Schema
    empty_fields: frozenset[FieldPath]  # They have no column, and held an array or an object.


class _UnparsedError(Exception):
    def __init__(self, row: int | None = None) -> None:
        self.row = row  # Where the fault probably is. It only steers the search.


def read_json(values: pa.BinaryArray, columns: pa.Schema, *, evolve: bool) -> JsonRows:
    """The columns grow record by record, and every value is then read as the last ones take it.
    There must be a value, and none may be null."""
    if (has_bom := pc.starts_with(values, BOM_UTF8)).true_count:
        values = pc.if_else(has_bom, pc.binary_replace_slice(values, 0, len(BOM_UTF8), b""), values)
    reader = _Reader(values, JsonColumns(columns, evolve=evolve))
    reader.read()
    readers, columns = [reader], reader.judge.columns
    if reader.outdated:
        readers.insert(0, _Reader(values[: reader.outdated], JsonColumns(columns, evolve=False)))
        readers[0].read()
    empty_fields = frozenset(path for each in readers for path in each.judge.empty_fields)
    for path in sorted(map(shown, empty_fields)):
        _warn_of_empty(path)
    pieces = [piece for each in readers for piece in each.pieces]
    reasons = readers[0].reasons | reader.reasons
    return JsonRows(pa.concat_arrays(pieces), reasons, columns, empty_fields)


@lru_cache(MAX_FIELDS)  # Once for each field.
def _warn_of_empty(field: str) -> None:
    log.warning("There is no column for %s yet, as it has only been empty", field)


class _Reader:
    def __init__(self, values: pa.BinaryArray, judge: JsonColumns) -> None:
        self.judge = judge
        self.outdated = 0  # The columns grew after this many values, whose results were dropped.
        self.pieces: list[pa.StructArray] = []
        self.reasons: dict[int, str] = {}
        self._values = values
        # Arrow reads a stream of documents, and knows nothing of records. In JSON no `}` is
        # followed by a line end and a `{`, so no document can span two wrapped values. If there
        # are as many rows as values, each value therefore is exactly one document.
        large = [pa.scalar(each, pa.large_binary()) for each in (b'{"v":', b"}\n", b"")]
        lines = pc.binary_join_element_wise(large[0], values.cast(pa.large_binary()), *large[1:])
        _, offsets, self._text = lines.buffers()
        self._starts = memoryview(offsets).cast("q")
        self._has_objects = pc.starts_with(values, b"{").true_count > 0

    def read(self) -> None:
        count = len(self._values)
        if count <= _FEW_RECORDS:
            self._judge(0, count)
            return
        with suppress(MisfitError):  # It is rejected in its turn.
            self.judge.admit(self._values[0].as_py())  # This mostly spares Arrow a failed start.
        start, window, run = 0, _FIRST_WINDOW, 1
        while start < count:
            stop = min(start + window, count)
            doubt_start, doubt_stop = self._parse_up_to_doubt(start, stop)
            if doubt_start == stop:
                start, window = stop, min(4 * window, _MAX_WINDOW)
                continue
            # Where faults are dense, it is cheaper to stay in Python.
            parsed = doubt_start - start
            run = 1 if parsed >= _MIN_WINDOW else min(max(2 * run, _FEW_RECORDS), _MAX_RUN)
            start = min(max(doubt_stop, doubt_start + run), count)
            window = min(max(parsed, _MIN_WINDOW), _MAX_WINDOW)
            self._judge(doubt_start, start)

    def _parse_up_to_doubt(self, start: int, stop: int) -> tuple[int, int]:
        """Reads the values before the returned range, which is short and holds the first one that
        Arrow cannot read. The range is empty if there is none."""
        end, is_failing = stop, False  # Whether the values from `start` to `stop` hold a fault.
        if (unclosed := self._unclosed_after(start)) < stop:
            end, stop, is_failing = unclosed, unclosed + 1, True
        while start < stop and not (is_failing and stop - start <= _FEW_RECORDS):
            try:
                self._parse(start, end)
            except _UnparsedError as error:
                is_failing = True
                if error.row and start + error.row < end:
                    stop = start + error.row + 1
                    end = stop - 1
                    continue
                stop = start + 1 if error.row == 0 else end
            else:
                start = end
            end = (start + stop) // 2
        return start, stop

    def _parse(self, start: int, stop: int) -> None:
        text = self._text[self._starts[start] : self._starts[stop]]
        if len(text) > _MAX_WINDOW_BYTES:
            raise _UnparsedError
        data_type = self.judge.parsed_type
        is_bare = not self._has_objects and data_type.get_field_index(VALUE_FIELD) >= 0
        schema = pa.schema([("v", data_type[VALUE_FIELD].type if is_bare else data_type)])
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text),
                # In one block, so that a value may have line ends.
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
            )
        except pa.ArrowInvalid as error:
            found = _FAILED_ROW.search(str(error))
            raise _UnparsedError(int(found[1]) if found else None) from None
        if len(table) != stop - start:
            raise _UnparsedError
        rows = table["v"].chunk(0) if table["v"].num_chunks == 1 else table["v"].combine_chunks()
        if is_bare:
            rows = struct_of([rows], [data_type[VALUE_FIELD]], len(rows))
        if not self.judge.admit_parsed(rows):
            raise _UnparsedError
        self._keep(rows)

    def _judge(self, start: int, stop: int) -> None:
        records: list[object] = []
        columns = self.judge.columns
        for position, text in enumerate(self._values[start:stop].to_pylist(), start):
            try:
                records.append(self.judge.admit(text))
            except MisfitError as error:
                self.reasons[position] = str(error)
                records.append(None)
            if self.judge.columns is not columns:
                columns, self.outdated = self.judge.columns, position
                self.pieces, self.reasons, records = [], {}, records[-1:]
        self._keep(pa.array(records, self.judge.fields_type))

    def _keep(self, rows: pa.StructArray) -> None:
        fitted = fit(rows, self.judge.columns_type)
        assert not fitted.reasons
        self.pieces.append(fitted.array)

    def _unclosed_after(self, start: int) -> int:
        """Arrow gives no row for a syntax error, but most such values show it at their end."""
        if not (self.reasons and self._has_objects):  # A clean batch is spared the search.
            return len(self._values)
        return self._unclosed[bisect_left(self._unclosed, start)]

    @cached_property
    def _unclosed(self) -> list[int]:
        trimmed = pc.ascii_rtrim_whitespace(self._values.view(pa.string()))
        is_unclosed = pc.invert(pc.ends_with(trimmed, "}"))
        return [*pc.indices_nonzero(is_unclosed).to_pylist(), len(self._values)]

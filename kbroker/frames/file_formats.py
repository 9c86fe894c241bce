"""Writes batches of one schema as Parquet, CSV or JSON Lines."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import pyarrow as pa
from pyarrow import csv, parquet

from kbroker.frames.csv_cells import csv_cells
from kbroker.frames.text_forms import json_texts

Writer = Callable[[BinaryIO, pa.Schema, Iterable[pa.RecordBatch]], None]

_TEXT_BYTES = 256 * 1024  # Rows become Python objects for this many bytes at a time.


def write_parquet(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def write_csv(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    file.write(BOM_UTF8)  # Without it, Excel assumes the system's old code page.
    csv.write_csv(csv_cells(pa.RecordBatch.from_pylist([], schema)), file)
    for rows in _in_small_parts(batches):
        csv.write_csv(csv_cells(rows), file, csv.WriteOptions(include_header=False))


def write_jsonl(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    for rows in _in_small_parts(batches):
        file.write("".join(f"{each}\n" for each in json_texts(rows.to_struct_array())).encode())


WRITERS: dict[str, Writer] = {".parquet": write_parquet, ".csv": write_csv, ".jsonl": write_jsonl}


def _in_small_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        step = max(1, len(batch) * _TEXT_BYTES // max(batch.nbytes, 1))
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))

"""Writes a selection's rows to a file, in bounded memory.

A file names its columns first, and the last record may add one. So the rows wait on disk until all
are read.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple, Self

import pyarrow as pa

from kbroker.client.schema_registry import SchemaRegistryClient
from kbroker.columns.evolution import conform, field_count
from kbroker.columns.raw import KAFKA_FIELD, REJECTED_SCHEMA
from kbroker.errors import ConfigError, KbrokerError
from kbroker.frames.file_formats import WRITERS, Writer, write_jsonl
from kbroker.frames.rows import Chunk, RowReader, first_rejection
from kbroker.frames.spool import Spool
from kbroker.frames.topic_reader import TopicReader
from kbroker.system.disk import Disk
from kbroker.system.ids import new_id

REJECTED_SUFFIX = ".rejected"  # Last in the name, so that a pattern such as *.csv passes it over.
MAX_CELLS = 4 * 1024 * 1024  # A column that later records add takes room in the earlier rows too.


class ExportResult(NamedTuple):
    rows: int
    rejected: int
    first_rejection: str | None
    bytes: int


def export(
    records: TopicReader,
    registry: SchemaRegistryClient | None,
    path: str,
    on_written: Callable[[int, int], None],
) -> ExportResult:
    """Replaces the file, and the file of rejected records beside it, only once both are whole."""
    if not (write := WRITERS.get(os.path.splitext(path)[1].lower())):
        raise ConfigError(f"{path!r} must end in one of {', '.join(WRITERS)}")
    try:
        with _NewFile(path) as output, _NewFile(path + REJECTED_SUFFIX) as rejected:
            reader = RowReader(records, registry, output.folder)
            result = reader.read(
                lambda chunks: _write(reader, chunks, write, output, rejected, on_written)
            )
            output.finish()
            rejected.finish()
            if result.rejected:
                rejected.put_in_place()
            output.put_in_place()
            if not result.rejected:
                with suppress(FileNotFoundError):  # An earlier export's would pass for this one's.
                    os.remove(path + REJECTED_SUFFIX)
            return result
    except OSError as error:
        raise KbrokerError(f"cannot write {path}: {error.strerror or error}") from None


class _NewFile:
    """Has a hidden name until it is put in place, and is removed otherwise."""

    def __init__(self, path: str) -> None:
        self._path = os.path.realpath(path)
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise ConfigError(f"{path} exists and is not a file")
        self.folder = os.path.dirname(self._path)
        self._partial = os.path.join(self.folder, f".kbroker-{new_id().hex()[:12]}.partial")

    def __enter__(self) -> Self:
        self._file = open(self._partial, "xb")
        with suppress(OSError):  # There is no old file, or this file system has no modes.
            shutil.copymode(self._path, self._partial)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(FileNotFoundError):
            os.remove(self._partial)
        self._file.close()

    def emptied(self) -> BinaryIO:
        self._file.seek(0)
        self._file.truncate()
        return self._file

    def finish(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def put_in_place(self) -> None:
        os.replace(self._partial, self._path)
        Disk().sync_folder(self.folder)


def _write(
    reader: RowReader,
    chunks: Iterable[Chunk],
    write: Writer,
    output: _NewFile,
    rejected: _NewFile,
    on_written: Callable[[int, int], None],
) -> ExportResult:
    file, rejected_file = output.emptied(), rejected.emptied()
    row_count, rejected_count, first = 0, 0, None
    with Spool(output.folder) as spool:
        for chunk in chunks:
            spool.append(chunk.rows)
            row_count += len(chunk.rows)
            if len(chunk.rejected):
                write_jsonl(rejected_file, REJECTED_SCHEMA, [chunk.rejected])
                rejected_count += len(chunk.rejected)
                first = first or first_rejection(chunk.rejected)
        schema = reader.columns.append(KAFKA_FIELD)
        step = max(1, MAX_CELLS // field_count(pa.struct(schema)))

        def conformed() -> Iterator[pa.RecordBatch]:
            done = 0
            for rows in spool:
                for start in range(0, len(rows), step):
                    yield conform(rows.slice(start, step), reader.columns)
                on_written(done := done + len(rows), row_count)

        write(file, schema, conformed())
    return ExportResult(row_count, rejected_count, first, file.tell())

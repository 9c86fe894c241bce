"""Record batches that wait in a temporary file."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Self

import pyarrow as pa

MEMORY_BYTES = 1024 * 1024
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    """The batches may differ in their schemas. The file has no name, so nothing can leave it
    behind. It lies in `folder`, or else in the system's temporary folder."""

    def __init__(self, folder: str | None) -> None:
        self.size = 0  # Of the batches, when they are in memory.
        self._file = SpooledTemporaryFile(MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self._lengths: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, batch.schema, options=_COMPRESSED) as writer:
            writer.write_batch(batch)
        self._lengths.append(self._file.write(stream.getvalue()))
        self.size += batch.nbytes

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        for length in self._lengths:
            yield pa.ipc.open_stream(self._file.read(length)).read_next_batch()

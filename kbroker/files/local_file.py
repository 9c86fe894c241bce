"""A file or a pipe on this machine, as `Files`."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from kbroker.files.csv_files import Scan, T

_CHUNK_BYTES = 1024 * 1024


class LocalFile:
    def __init__(self, name: str, file: IO[bytes], stack: ExitStack) -> None:
        """A pipe is copied to a temporary file, which `stack` removes."""
        self.names = [name]
        if not file.seekable():
            pipe, file = file, stack.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        self._file, self._start = file, file.tell()

    def head(self, name: str, max_bytes: int) -> bytes:
        self._file.seek(self._start)
        return self._file.read(max_bytes)

    def scan(self, scans: Mapping[str, Scan[T]]) -> dict[str, T]:
        return {name: scan(self._chunks()) for name, scan in scans.items()}

    def _chunks(self) -> Iterator[bytes]:
        self._file.seek(self._start)
        yield from iter(partial(self._file.read, _CHUNK_BYTES), b"")

"""The backup file: a line that names the format, frames, and a digest of all before it."""

import hashlib
import os
import struct
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from kbroker.system.disk import Disk
from kbroker.system.ids import new_id
from kbroker.transfer.contents import BatchChunk, SourceMetadata, TransferError

_NAME = b"kbroker backup "
_FIRST_LINE = _NAME + b"1\n"
_WITH_SECURITY = _NAME + b"2\n"  # An older release must refuse it, or it would drop the ACLs.
_LENGTH = struct.Struct(">I")  # Of a frame. The first holds the metadata, and the rest hold chunks.
_CHUNK = struct.Struct(">Iiq")  # The topic's number, the partition and the log start offset.
_DIGEST_BYTES = 32
_EXTENT_GROWTH_BYTES = 27  # The most digits that an end and a leader epoch can gain.
_READ_BYTES = 1024 * 1024


async def write(path: str, metadata: SourceMetadata, chunks: AsyncIterator[BatchChunk]) -> int:
    """The file appears whole or not at all. Returns its size. `chunks` may move the end offsets,
    so the metadata is padded with spaces and can be rewritten in place."""
    numbers = {name: number for number, name in enumerate(metadata.topics)}
    partial_path, digest = f"{path}.{new_id().hex()[:8]}.partial", hashlib.sha256()
    try:
        # It holds every record, so only its owner may read it.
        with open(
            partial_path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:

            def add(*parts: bytes) -> None:
                for part in parts:
                    digest.update(part)
                    file.write(part)

            encoded = metadata.encode() + b" " * (_EXTENT_GROWTH_BYTES * len(metadata.extents()))
            add(
                _WITH_SECURITY if metadata.rights else _FIRST_LINE,
                _LENGTH.pack(len(encoded)),
                encoded,
            )
            async for topic, partition, start, batches in chunks:
                place = _CHUNK.pack(numbers[topic], partition, start)
                add(_LENGTH.pack(len(place) + len(batches)), place, batches)
            if (final := metadata.encode().ljust(len(encoded))) != encoded:
                file.seek(len(_FIRST_LINE) + _LENGTH.size)
                file.write(final)
                file.seek(0)
                digest = hashlib.file_digest(file, "sha256")
            file.write(digest.digest())
        disk = Disk()
        disk.sync(partial_path)
        require_absent(path)
        disk.rename(partial_path, path)
        disk.sync_folder(os.path.dirname(os.path.abspath(path)))
        return disk.size(path)
    except OSError as error:
        raise TransferError(
            f"cannot write {path}: {error.strerror}; choose another place"
        ) from None
    finally:
        with suppress(OSError):
            os.remove(partial_path)


def require_absent(path: str) -> None:
    if os.path.lexists(path):
        raise TransferError(f"{path} exists already; name a new file")


class BackupFile:
    """Opening it checks the digest, so that nothing is restored from a damaged file."""

    def __init__(self, file: BinaryIO, on_progress: Callable[[int, int], None]) -> None:
        if not file.seekable():
            raise TransferError(f"{file.name} is a pipe, and is to be read twice; save it first")
        self._file = file
        self._end = os.fstat(file.fileno()).st_size - _DIGEST_BYTES
        first_line = file.read(len(_FIRST_LINE))
        if not first_line.startswith(_NAME):
            raise TransferError(f"{file.name} is no backup; name a file from 'kbroker backup'")
        if first_line not in (_FIRST_LINE, _WITH_SECURITY) and len(first_line) == len(_FIRST_LINE):
            raise TransferError(f"{file.name} is damaged, or from a newer kbroker; upgrade")
        digest = hashlib.sha256(first_line)
        while data := file.read(max(0, min(_READ_BYTES, self._end - file.tell()))):
            digest.update(data)
            on_progress(file.tell(), self._end)
        if file.read() != digest.digest():
            raise TransferError(f"{file.name} is cut short or damaged; use another backup")
        self.digest = digest.hexdigest()
        file.seek(len(_FIRST_LINE))
        self.metadata = SourceMetadata.decode(self._frame())

    def chunks(self, on_progress: Callable[[int, int], None]) -> Iterator[BatchChunk]:
        names = list(self.metadata.topics)
        while self._file.tell() < self._end:
            frame = self._frame()
            number, partition, start = _CHUNK.unpack_from(frame)
            yield BatchChunk(names[number], partition, start, frame[_CHUNK.size :])
            on_progress(self._file.tell(), self._end)

    def _frame(self) -> bytes:
        (size,) = _LENGTH.unpack(self._file.read(_LENGTH.size))
        return self._file.read(size)

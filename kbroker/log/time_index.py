"""The time index (`.timeindex`, KIP-33): the largest timestamp so far, and its batch."""

import struct
from bisect import bisect_left, bisect_right

from kbroker.log.file_cache import FileCache

_ENTRY = struct.Struct(">qI")
ENTRY_BYTES = _ENTRY.size
_MAX_UNWRITTEN_BYTES = 4096


class TimeIndex:
    """Lookups by time are rare, so they search the file. Offsets are relative, as on disk."""

    def __init__(self, files: FileCache, path: str) -> None:
        self._files = files
        self._path = path
        self.clear()

    def __len__(self) -> int:
        return self._written + len(self._unwritten) // ENTRY_BYTES

    def __getitem__(self, number: int) -> tuple[int, int]:
        if number >= self._written:
            return _ENTRY.unpack_from(self._unwritten, (number - self._written) * ENTRY_BYTES)
        data = self._files.get(self._path).read(number * ENTRY_BYTES, ENTRY_BYTES)
        return _ENTRY.unpack(data.ljust(ENTRY_BYTES, b"\0"))

    def clear(self) -> None:
        self._written = 0
        self._unwritten = bytearray()

    def load(self, through_offset: int) -> None:
        """Keeps the entries up to an offset. The caller checks the last against the log."""
        self.clear()
        self._written = self._files.get(self._path, create=True).size() // ENTRY_BYTES
        self._written = bisect_right(self, through_offset, key=lambda entry: entry[1])

    def append(self, timestamp: int, offset: int) -> None:
        self._unwritten += _ENTRY.pack(timestamp, offset)
        if len(self._unwritten) >= _MAX_UNWRITTEN_BYTES:
            self.save()

    def save(self) -> None:
        """Writes without syncing."""
        file = self._files.get(self._path, create=True)
        file.write(self._written * ENTRY_BYTES, bytes(self._unwritten))
        self._written, self._unwritten = len(self), bytearray()
        file.truncate(self._written * ENTRY_BYTES)

    def entries_around(self, timestamp: int) -> list[tuple[int, int]]:
        """The last entry below a timestamp and the first that reaches it, where they exist."""
        found = bisect_left(self, timestamp, key=lambda entry: entry[0])
        return [self[number] for number in (found - 1, found) if 0 <= number < len(self)]

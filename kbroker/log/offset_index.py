"""The offset index (`.index`): the last offset and the position of some batches."""

import sys
from array import array
from bisect import bisect_right

from kbroker.log.file_cache import FileCache

ENTRY_BYTES = 8
_PAGE_ENTRIES = 512
_PAGE_BYTES = _PAGE_ENTRIES * ENTRY_BYTES
_OFFSET, _POSITION = 0, 1


class OffsetIndex:
    """Memory holds the last page and the first entry of each page, so a lookup takes one read
    at most. Offsets here are relative to the segment's base."""

    def __init__(self, files: FileCache, path: str) -> None:
        self._files = files
        self._path = path
        self.clear()

    def __len__(self) -> int:
        return self._full_pages * _PAGE_ENTRIES + len(self._last_page) // 2

    def clear(self) -> None:
        self._full_pages = 0
        self._page_firsts = array("I")
        self._last_page = array("I")

    def load(self, below_offset: int) -> None:
        """Keeps the entries below an offset. The caller checks the last against the log."""
        data = self._files.disk.read(self._path) or b""
        entries = _swapped(data[: len(data) - len(data) % ENTRY_BYTES])
        count = bisect_right(memoryview(entries)[_OFFSET::2], below_offset - 1)
        self.clear()
        if count:
            self._full_pages = (count - 1) // _PAGE_ENTRIES
            for first in range(0, 2 * count, 2 * _PAGE_ENTRIES):
                self._page_firsts += entries[first : first + 2]
            self._last_page = entries[2 * self._full_pages * _PAGE_ENTRIES : 2 * count]

    def append(self, offset: int, position: int) -> None:
        if len(self._last_page) == 2 * _PAGE_ENTRIES:
            self.save()
            self._full_pages += 1
            self._last_page = array("I")
        if not self._last_page:
            self._page_firsts.extend((offset, position))
        self._last_page.extend((offset, position))

    def save(self) -> None:
        """Writes without syncing."""
        file = self._files.get(self._path, create=True)
        file.write(self._full_pages * _PAGE_BYTES, _swapped(self._last_page.tobytes()).tobytes())
        file.truncate(len(self) * ENTRY_BYTES)

    def last(self) -> tuple[int, int] | None:
        return (self._last_page[-2], self._last_page[-1]) if self._last_page else None

    def at_or_before_offset(self, offset: int) -> tuple[int, int] | None:
        return self._floor(_OFFSET, offset)

    def at_or_before_position(self, position: int) -> tuple[int, int] | None:
        return self._floor(_POSITION, position)

    def _floor(self, column: int, value: int) -> tuple[int, int] | None:
        page_number = bisect_right(memoryview(self._page_firsts)[column::2], value) - 1
        if page_number < 0:
            return None
        page = self._last_page
        if page_number < self._full_pages:
            data = self._files.get(self._path).read(page_number * _PAGE_BYTES, _PAGE_BYTES)
            page = _swapped(data.ljust(_PAGE_BYTES, b"\0"))
        found = bisect_right(memoryview(page)[column::2], value) - 1
        return None if found < 0 else (page[2 * found], page[2 * found + 1])


def _swapped(data: bytes) -> "array[int]":
    """Converts between the file's big-endian numbers and the machine's, either way."""
    numbers = array("I", data)
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers

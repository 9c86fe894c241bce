"""The transaction index (`.txnindex`): the transactions whose abort markers are in a segment."""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from kbroker.log.errors import CorruptLogError
from kbroker.log.file_cache import FileCache
from kbroker.system.steps import Steps

_VERSION = 0
_ENTRY = struct.Struct(">hqqqq")
_ENTRIES_PER_READ = 128


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int
    last_offset: int  # The abort marker's offset.
    # No transaction that is aborted later began below this, so a search can stop here.
    last_stable_offset: int

    def encode(self) -> bytes:
        return _ENTRY.pack(_VERSION, *self)


class TransactionIndex:
    """Every segment has the file, even if empty, so that recovery can tell when one is lost."""

    def __init__(self, files: FileCache, path: str) -> None:
        self.path = path
        self._files = files

    @cached_property
    def _count(self) -> int:
        count, excess = divmod(self._files.disk.size(self.path), _ENTRY.size)
        if excess:
            raise self._damage(count)
        return count

    def append(self, aborted: AbortedTransaction) -> None:
        self._files.get(self.path).write(self._count * _ENTRY.size, aborted.encode())
        self._count += 1

    def malformed_from(self, offset: int) -> Steps[int | None]:
        """If an entry is malformed, returns the offset after the last good one. The file alone
        cannot tell a torn write from past `offset` from damage below it."""
        _, previous, is_whole = yield from self._sound_below(offset)
        return None if is_whole else previous + 1

    def keep_below(self, offset: int) -> Steps[None]:
        """Drops what recovery is about to find again, which may be torn."""
        self._count, _, _ = yield from self._sound_below(offset)
        if self._files.disk.size(self.path) > self._count * _ENTRY.size:
            self._files.get(self.path).truncate(self._count * _ENTRY.size)

    def _sound_below(self, offset: int) -> Steps[tuple[int, int, bool]]:
        """Returns the entries' count, their last marker's offset, and whether all are valid."""
        with suppress(FileNotFoundError):
            if not self._files.disk.size(self.path):  # As in most logs, so it is not kept open.
                return 0, 0, True
        file = self._files.get(self.path, create=True)
        data, count, kept, previous = file.read(0, file.size()), 0, 0, 0
        for entry in _ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size]):
            aborted = AbortedTransaction(*entry[1:])
            if not (_is_sound(entry[0], aborted) and previous < aborted.last_offset):
                return count, kept, False
            previous = aborted.last_offset
            if previous < offset:
                count, kept = count + 1, previous
            yield None
        return count, kept, not len(data) % _ENTRY.size

    def ending_from(self, offset: int) -> Iterator[AbortedTransaction]:
        first = bisect_left(
            range(self._count), offset, key=lambda n: self._read(n, 1)[0].last_offset
        )
        for number in range(first, self._count, _ENTRIES_PER_READ):
            yield from self._read(number, min(_ENTRIES_PER_READ, self._count - number))

    def _read(self, first: int, count: int) -> list[AbortedTransaction]:
        size = count * _ENTRY.size
        data = self._files.get(self.path).read(first * _ENTRY.size, size).ljust(size, b"\0")
        entries = [(entry[0], AbortedTransaction(*entry[1:])) for entry in _ENTRY.iter_unpack(data)]
        if not all(_is_sound(*entry) for entry in entries):
            raise self._damage(first)
        return [aborted for _, aborted in entries]

    def _damage(self, number: int) -> CorruptLogError:
        # Serving on would show aborted records as committed.
        problem = "an entry is unsound; remove the file to have it rebuilt"
        return CorruptLogError(self.path, number * _ENTRY.size, problem)


def _is_sound(version: int, aborted: AbortedTransaction) -> bool:
    _, first_offset, last_offset, last_stable_offset = aborted
    return (
        version == _VERSION
        and 0 <= first_offset < last_offset
        and 0 <= last_stable_offset <= last_offset + 1
    )

"""One `.keyindex` file: which batches of a segment may hold a key.

The file is a sequence of runs, which cover consecutive offset ranges. A run is a header and
sorted entries: a key's CRC-32 in the upper half, and its batch's last offset, from the segment's
base, in the lower. Small runs are merged as they come. The file is never synced, and is trusted
only as far as its checksums and the segment confirm it. Numbers are in the machine's byte order,
so another kind of machine rebuilds it.
"""

import os
import struct
import sys
import zlib
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from kbroker.log import file_names
from kbroker.log.segment import Segment
from kbroker.protocol.batch import BatchHeader
from kbroker.system.disk import File
from kbroker.system.steps import Steps

MAX_RUN_ENTRIES = 65_536  # Only a single batch with more keys makes a longer run.
_SORTED_AT_ONCE = 2048
_IO_ENTRIES = 32_768
_BLOCK_ENTRIES = 256
_ENTRY_BYTES = 8
# The CRC of the rest of the run, the number of entries, and the identity of the run's last batch:
# its last offset, position, leader epoch and CRC.
_HEADER = struct.Struct("=IIqqiI")
_CRC_BYTES = 4


class _Run(NamedTuple):
    position: int  # Of its header.
    size: int  # In entries.
    end_offset: int
    block_starts: "array[int]"

    @property
    def end(self) -> int:
        return self.position + _HEADER.size + self.size * _ENTRY_BYTES


def hash_of(key: bytes | memoryview) -> int:
    return zlib.crc32(key) << 32


class KeyIndex:
    """Any method may raise `OSError`, after which the index must be loaded anew."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.path = file_names.numbered(
            os.path.dirname(segment.path), segment.base_offset, file_names.KEY_INDEX
        )
        self._runs: list[_Run] = []

    @property
    def end_offset(self) -> int:
        return self._runs[-1].end_offset if self._runs else self.segment.base_offset

    def load_next_run(self) -> Steps[bool]:
        """Returns whether there was a valid run."""
        file, position = self.segment.files.get(self.path, create=True), self._end
        head = file.read(position, _HEADER.size)
        if len(head) < _HEADER.size:
            return False
        crc, size, *identity = _HEADER.unpack(head)
        if position + _HEADER.size + size * _ENTRY_BYTES > file.size():
            return False
        actual_crc, block_starts = zlib.crc32(head[_CRC_BYTES:]), array("Q")
        for first in range(0, size, _IO_ENTRIES):
            data = _read(file, position, first, min(_IO_ENTRIES, size - first))
            actual_crc = zlib.crc32(data, actual_crc)
            block_starts += array("Q", data)[::_BLOCK_ENTRIES]
            yield None
        if crc != actual_crc or identity[0] < self.end_offset:
            return False
        found = next(self.segment.walk_from_offset(identity[0]), None)
        if not found or _identity(*found) != tuple(identity):
            return False  # The segment was compacted or truncated since.
        self._runs.append(_Run(position, size, identity[0] + 1, block_starts))
        return True

    def add(self, entries: "array[int]", last_position: int, last: BatchHeader) -> Steps[None]:
        """Adds the entries of the batches from `end_offset` through `last`."""
        runs, file = self._runs[:], self.segment.files.get(self.path, create=True)
        while runs and runs[-1].size <= min(2 * len(entries), MAX_RUN_ENTRIES - len(entries)):
            entries += array("Q", _read(file, runs[-1].position, 0, runs[-1].size))
            runs.pop()
        packed = yield from _sorted(entries)
        # Until the new run is whole, a search scans the part of the segment that it will cover.
        self._runs, position = runs, runs[-1].end if runs else 0
        if file.size() < position:
            raise OSError(f"{self.path} was removed or cut")
        file.truncate(position)
        head = _HEADER.pack(0, len(packed), *_identity(last_position, last))[_CRC_BYTES:]
        crc = zlib.crc32(head)
        for first in range(0, len(packed), _IO_ENTRIES):
            if first:
                yield None
            crc = zlib.crc32(data := packed[first : first + _IO_ENTRIES].tobytes(), crc)
            file.write(position + _HEADER.size + first * _ENTRY_BYTES, data)
        file.write(position, crc.to_bytes(_CRC_BYTES, sys.byteorder) + head)
        runs.append(_Run(position, len(packed), last.last_offset + 1, packed[::_BLOCK_ENTRIES]))

    def batches_with(self, key: bytes, offset: int) -> Iterator[int]:
        """Yields the last offset of each batch that may hold the key, in order, from `offset` on.
        Exhaust it before any `await`."""
        base, hashed = self.segment.base_offset, hash_of(key)
        lowest, limit = hashed | max(0, offset - base), hashed + (1 << 32)
        file, needle = self.segment.files.get(self.path), (hashed >> 32).to_bytes(4, sys.byteorder)
        for position, size, end_offset, starts in self._runs:
            block = (bisect_left(starts, lowest) or 1) - 1
            while end_offset > offset and block < len(starts) and starts[block] < limit:
                first, block = block * _BLOCK_ENTRIES, block + 1
                data = _read(file, position, first, min(_BLOCK_ENTRIES, size - first))
                if needle in data:
                    yield from (base + e - hashed for e in array("Q", data) if lowest <= e < limit)

    @property
    def _end(self) -> int:
        return self._runs[-1].end if self._runs else 0


def _sorted(entries: "array[int]") -> Steps["array[int]"]:
    """Also drops duplicates. Hashes spread evenly, so each range of them is a small sort."""
    shift = 64 - (len(entries) // _SORTED_AT_ONCE).bit_length()
    ranges = defaultdict[int, "array[int]"](partial(array, "Q"))
    for first in range(0, len(entries), _SORTED_AT_ONCE):
        for entry in entries[first : first + _SORTED_AT_ONCE]:
            ranges[entry >> shift].append(entry)
        yield None
    result = array("Q")
    for number in sorted(ranges):
        result.extend(sorted(set(ranges.pop(number))))
        yield None
    return result


def _read(file: File, run_position: int, first: int, count: int) -> bytes:
    data = file.read(run_position + _HEADER.size + first * _ENTRY_BYTES, count * _ENTRY_BYTES)
    if len(data) < count * _ENTRY_BYTES:
        raise OSError(f"{file.path} ends early")
    return data


def _identity(position: int, header: BatchHeader) -> tuple[int, int, int, int]:
    return header.last_offset, position, header.leader_epoch, header.crc

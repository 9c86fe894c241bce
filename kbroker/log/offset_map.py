"""Kafka's OffsetMap: the latest offset of each key, in a fixed amount of memory.

mypyc compiles this module. It indexes a `bytearray` directly, where an array of wider numbers
would cost an object for each access, so the numbers here are stored byte by byte.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from hashlib import blake2b
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from mypy_extensions import i64

# A key has a slot in the table, which numbers its entry: two hashes of the key, and the offset.
_NUMBER_BYTES: Final = 4
_HASH_BYTES: Final = 7
_HASH_MASK: Final = (1 << 56) - 1
_OFFSET_AT: Final = 14
_OFFSET_BYTES: Final = 8
_ENTRY_BYTES: Final = 22
SLOT_BYTES: Final = 24  # A slot with its share of the entries takes no more.
_MAX_LOAD: Final = 0.7
_GROWTH_BYTES: Final = 256 * 1024


class OffsetMap:
    """A dict would take five times the room, and stall the loop each time it doubles.

    Beside the table it has a flag for each dirty offset, set while that record is its key's latest.
    So the dirty part of the log is filtered without hashing its keys a second time.
    """

    def __init__(self, dirty: range, max_bytes: int) -> None:
        """Follow with `allocate`. The flags take up to a quarter of `max_bytes` more."""
        slots = max(2, min(2 * len(dirty), max_bytes // SLOT_BYTES, 2**31 - 1))
        self.flagged_from: i64 = dirty.start
        self.flagged_below: i64 = dirty.start + min(len(dirty), max_bytes // 4)
        self._slot_count: i64 = slots
        self._max_keys: i64 = int(slots * _MAX_LOAD)
        self._key_count: i64 = 0
        self._slots = bytearray()
        self._entries = bytearray()
        self._flags = bytearray()
        self._salt = os.urandom(16)

    def allocate(self) -> Generator[None, None, None]:
        """Yields wherever it may pause."""
        yield from _fill(self._slots, self._slot_count * _NUMBER_BYTES)
        yield from _fill(self._flags, self.flagged_below - self.flagged_from)

    def put(self, key: bytes, offset: i64) -> bool:
        """Returns False if the key is new and the map is full. Offsets must rise."""
        slot, at, first, second = self._find(key)
        entries = self._entries
        if at < 0:
            if self._key_count == self._max_keys:
                return False
            at = self._key_count * _ENTRY_BYTES
            if at + _ENTRY_BYTES > len(entries):
                entries.extend(bytes(min(_GROWTH_BYTES, int(self._max_keys * _ENTRY_BYTES - at))))
            self._key_count += 1
            _store(self._slots, slot * _NUMBER_BYTES, _NUMBER_BYTES, self._key_count)
            _store(entries, at, _HASH_BYTES, first)
            _store(entries, at + _HASH_BYTES, _HASH_BYTES, second)
        else:
            self._set_flag(_load(entries, at + _OFFSET_AT, _OFFSET_BYTES), 0)
        _store(entries, at + _OFFSET_AT, _OFFSET_BYTES, offset)
        self._set_flag(offset, 1)
        return True

    def get(self, key: bytes) -> i64:
        """-1 for a key that is not there."""
        at = self._find(key)[1]
        return -1 if at < 0 else _load(self._entries, at + _OFFSET_AT, _OFFSET_BYTES)

    def is_latest(self, offset: i64) -> bool:
        """For a flagged offset."""
        return self._flags[offset - self.flagged_from] == 1

    def has_latest(self, first: i64, end: i64) -> bool:
        """For a range of flagged offsets."""
        return self._flags.find(b"\1", first - self.flagged_from, end - self.flagged_from) >= 0

    def shorten(self, key: memoryview) -> bytes:
        """A stand-in for a long key. It releases the GIL, so a thread can make it."""
        return blake2b(key, key=self._salt, digest_size=32).digest()

    def _set_flag(self, offset: i64, value: i64) -> None:
        if self.flagged_from <= offset < self.flagged_below:
            self._flags[offset - self.flagged_from] = value

    def _find(self, key: bytes) -> tuple[i64, i64, i64, i64]:
        """Returns its slot, the place of its entry or a negative number, and its hashes."""
        # Python's hash is SipHash, at a tenth of the cost of a call to hashlib. The salt makes the
        # two independent, and keeps collisions from being planned under a fixed hash seed.
        first: i64 = hash(self._salt + key)
        second: i64 = hash(key)
        slot = first % self._slot_count
        first &= _HASH_MASK
        second &= _HASH_MASK
        entries = self._entries
        while True:
            at = (_load(self._slots, slot * _NUMBER_BYTES, _NUMBER_BYTES) - 1) * _ENTRY_BYTES
            if at < 0 or (
                _load(entries, at, _HASH_BYTES) == first
                and _load(entries, at + _HASH_BYTES, _HASH_BYTES) == second
            ):
                return slot, at, first, second
            slot = (slot + 1) % self._slot_count


def _fill(data: bytearray, size: int) -> Iterator[None]:
    while len(data) < size:
        if data:
            yield None
        data.extend(bytes(min(_GROWTH_BYTES, size - len(data))))


def _load(data: bytearray, at: i64, width: i64) -> i64:
    value: i64 = 0
    end = at + width
    while at < end:
        byte: i64 = data[at]
        value = value << 8 | byte
        at += 1
    return value


def _store(data: bytearray, at: i64, width: i64, value: i64) -> None:
    while width:
        width -= 1
        data[at + width] = value & 0xFF
        value >>= 8

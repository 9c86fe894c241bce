"""Kafka's OffsetMap: the latest offset of each key, in a fixed amount of memory.

mypyc compiles this module.
"""

from __future__ import annotations

import mmap
import os
from hashlib import blake2b
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from mypy_extensions import i64

# A slot holds two hashes of its key, and the offset plus one, so that zero means empty.
_SLOT_WORDS: Final = 3
SLOT_BYTES: Final = 8 * _SLOT_WORDS
_MAX_LOAD: Final = 0.7


class KeyMap:
    """A dict would take five times the room, and stall the loop each time it doubles.

    Beside the table it has a flag for each dirty offset, set while that record is its key's latest.
    So the dirty part of the log is filtered without hashing its keys a second time.
    """

    def __init__(self, dirty: range, max_bytes: int) -> None:
        """The flags take up to a quarter of `max_bytes` more."""
        slots = max(2, min(2 * len(dirty), max_bytes // SLOT_BYTES))
        flags = max(1, min(len(dirty), max_bytes // 4))
        self.flagged_from: i64 = dirty.start
        self.flagged_below: i64 = dirty.start + flags
        self._slots: i64 = slots
        self._room: i64 = int(slots * _MAX_LOAD)
        # Anonymous pages cost nothing until touched, and go back to the system with the map.
        self._words = memoryview(mmap.mmap(-1, slots * SLOT_BYTES)).cast("q")
        self._flags = mmap.mmap(-1, flags)
        self._salt = os.urandom(16)

    def put(self, key: bytes, offset: i64) -> bool:
        """Returns False if the key is new and the map is full. Offsets must rise."""
        at, previous, first, second = self._find(key)
        words = self._words
        if previous < 0:
            if not self._room:
                return False
            self._room -= 1
            words[at] = first
            words[at + 1] = second
        elif self.flagged_from <= previous < self.flagged_below:
            self._flags[previous - self.flagged_from] = 0
        words[at + 2] = offset + 1
        if self.flagged_from <= offset < self.flagged_below:
            self._flags[offset - self.flagged_from] = 1
        return True

    def get(self, key: bytes) -> i64:
        """-1 for a key that is not there."""
        return self._find(key)[1]

    def is_latest(self, offset: i64) -> bool:
        """For a flagged offset."""
        return self._flags[offset - self.flagged_from] == 1

    def has_latest(self, first: i64, end: i64) -> bool:
        """For a range of flagged offsets."""
        return self._flags.find(b"\1", first - self.flagged_from, end - self.flagged_from) >= 0

    def shorten(self, key: memoryview) -> bytes:
        """A stand-in for a long key. It releases the GIL, so a thread can make it."""
        return blake2b(key, key=self._salt, digest_size=32).digest()

    def _find(self, key: bytes) -> tuple[i64, i64, i64, i64]:
        """Returns the slot's place, the offset in it, and the key's hashes."""
        # Python's hash is SipHash, at a tenth of the cost of a call to hashlib. The salt makes the
        # two independent, and keeps collisions from being planned under a fixed hash seed.
        first: i64 = hash(self._salt + key)
        second: i64 = hash(key)
        words = self._words
        at: i64 = first % self._slots * _SLOT_WORDS
        while True:
            stored: i64 = words[at + 2]
            if not stored or (words[at] == first and words[at + 1] == second):
                return at, stored - 1, first, second
            at = (at + _SLOT_WORDS) % (self._slots * _SLOT_WORDS)

"""The waiting records of one partition, in the order in which they are due."""

from array import array
from collections import Counter
from heapq import heappop, heappush, heapreplace

DueEntry = tuple[int, int]  # When a record is due, and its offset.

_RUN_LENGTH = 4096
_BLOCK_OFFSETS = 1024


class DueIndex:
    """Entries are sorted in runs and packed, at 16 bytes each; a heap merges the runs."""

    def __init__(self) -> None:
        self._fresh: list[DueEntry] = []  # A heap.
        # A heap of each run's first entry, with the rest of the run, latest first.
        self._runs: list[tuple[DueEntry, array[int]]] = []
        self._blocks = Counter[int]()
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def first(self) -> DueEntry | None:
        if self._runs and not (self._fresh and self._fresh[0] < self._runs[0][0]):
            return self._runs[0][0]
        return self._fresh[0] if self._fresh else None

    @property
    def floor(self) -> int | None:
        """At or a little below the lowest offset."""
        return min(self._blocks) * _BLOCK_OFFSETS if self._blocks else None

    def add(self, entry: DueEntry) -> None:
        self._count += 1
        self._blocks[entry[1] // _BLOCK_OFFSETS] += 1
        heappush(self._fresh, entry)
        if len(self._fresh) >= _RUN_LENGTH:
            entries, self._fresh = sorted(self._fresh, reverse=True), []
            heappush(self._runs, (entries.pop(), array("q", [n for each in entries for n in each])))

    def pop_due(self, now_ms: int, most: int) -> list[DueEntry]:
        entries: list[DueEntry] = []
        while len(entries) < most and (entry := self.first) and entry[0] <= now_ms:
            entries.append(entry)
            self._remove_first(entry)
        return entries

    def _remove_first(self, entry: DueEntry) -> None:
        self._count -= 1
        self._blocks[block := entry[1] // _BLOCK_OFFSETS] -= 1
        if not self._blocks[block]:
            del self._blocks[block]
        if self._fresh and self._fresh[0] is entry:
            heappop(self._fresh)
        elif rest := self._runs[0][1]:
            offset = rest.pop()
            heapreplace(self._runs, ((rest.pop(), offset), rest))
        else:
            heappop(self._runs)

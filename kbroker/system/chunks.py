"""Cutting work into steps by count, so that a small request never pauses, however slow the CPU."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

CHUNK_ITEMS = 100  # For items that take a few microseconds each.


def chunks(items: Sequence[T], size: int = CHUNK_ITEMS) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class WorkCounter:
    """Counts items across nested loops: `if work.fills_chunk(): yield`."""

    def __init__(self) -> None:
        self._count = 0

    def fills_chunk(self, items: int = 1) -> bool:
        self._count += items
        if self._count < CHUNK_ITEMS:
            return False
        self._count = 0
        return True

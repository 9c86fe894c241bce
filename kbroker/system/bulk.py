"""Work on collections that may have a million items, divided into steps.

A step is a fixed number of items, so that a small request never pauses, however slow the CPU is.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from heapq import merge
from typing import Any, TypeVar

from kbroker.system.steps import Steps

T = TypeVar("T")

CHUNK_ITEMS = 100  # For items that take a few microseconds each.
COSTLY_ITEMS = 8  # For items that take tens of microseconds each.
_ITEMS_PER_STEP = 64
_SORTED_PER_STEP = 2048
_SEARCHED_BYTES_PER_STEP = 128 * 1024
_TABLES = 251  # A prime, so that a key's table says nothing about its slot in that table.
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})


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


def list_in_steps(items: Iterable[T], per_step: int = _ITEMS_PER_STEP) -> Steps[list[T]]:
    """`list(items)`. What `items` iterates over must not change in a pause."""
    listed: list[T] = []
    for item in items:
        listed.append(item)
        if not len(listed) % per_step:
            yield None
    return listed


def count_in_steps(items: Iterable[T]) -> Steps[Counter[T]]:
    counts: Counter[T] = Counter()
    for count, item in enumerate(items, 1):
        counts[item] += 1
        if not count % _ITEMS_PER_STEP:
            yield None
    return counts


def filter_in_steps(is_kept: Callable[[T], object], items: Iterable[T]) -> Steps[list[T]]:
    kept = []
    for count, item in enumerate(items, 1):
        if is_kept(item):
            kept.append(item)
        if not count % _ITEMS_PER_STEP:
            yield None
    return kept


def contains_in_steps(data: bytes, part: bytes, start: int, end: int) -> Steps[bool]:
    """`part in data[start:end]`."""
    while data.find(part, start, min(end, start + _SEARCHED_BYTES_PER_STEP + len(part))) < 0:
        start += _SEARCHED_BYTES_PER_STEP
        if start >= end:
            return False
        yield None
    return True


def sort_in_steps(items: list[T], key: Callable[[T], Any] | None = None) -> Steps[list[T]]:
    runs: list[list[Any]] = []
    for start in range(0, len(items), _SORTED_PER_STEP):
        runs.append(items[start : start + _SORTED_PER_STEP])
        runs[-1].sort(key=key)
        yield None
    if len(runs) == 1:
        return runs[0]
    merged = yield from list_in_steps(merge(*runs, key=key))
    while runs:
        runs.pop()
        yield None
    return merged


def distinct_in_steps(
    items: Iterable[T], key: Callable[[T], Hashable] | None = None
) -> Steps[list[T]]:
    """One item per key. As in a dict, the last item takes the place of the first."""
    kept: list[T] = []
    places = _PositionsByKey()
    for count, item in enumerate(items, 1):
        place = places.of(key(item) if key else item, len(kept))
        kept[place : place + 1] = (item,)
        if not count % _ITEMS_PER_STEP:
            yield None
    yield from places.clear(len(kept))
    return kept


def group_in_steps(items: Iterable[T], key: Callable[[T], Hashable]) -> Steps[list[list[T]]]:
    """The items of each key, in the order in which the keys first appear."""
    groups: list[list[T]] = []
    places = _PositionsByKey()
    for count, item in enumerate(items, 1):
        if (place := places.of(key(item), len(groups))) == len(groups):
            groups.append([])
        groups[place].append(item)
        if not count % _ITEMS_PER_STEP:
            yield None
    yield from places.clear(len(groups))
    return groups


class _PositionsByKey:
    """A sharded dict, since one of a million keys takes tens of milliseconds to grow or free."""

    def __init__(self) -> None:
        self._tables: defaultdict[int, dict[Hashable, int]] = defaultdict(dict)

    def of(self, key: Hashable, next_place: int) -> int:
        return self._tables[hash(key) % _TABLES].setdefault(key, next_place)

    def clear(self, size: int) -> Steps[None]:
        while size > _SORTED_PER_STEP and self._tables:
            self._tables.popitem()
            yield None


def free_in_steps(held: list[Any]) -> Steps[None]:
    """Frees lists and messages bit by bit: dropping a million objects takes up to 100 ms.

    It empties `held`, and takes apart only what nothing else refers to.
    """
    probe: list[Any] = []
    sole_owner, count = sys.getrefcount(probe), 0
    while held:
        item = held.pop()
        if type(item) not in _PLAIN and sys.getrefcount(item) == sole_owner:
            if type(item) is list and item:
                tail = item[-_ITEMS_PER_STEP:]
                del item[-_ITEMS_PER_STEP:]
                held.append(item)
                held += tail
                del tail
            elif type(item) is tuple:
                held += item
            else:
                held += [getattr(item, name) for name in getattr(item, "__match_args__", ())]
        count += 1
        if not count % (4 * _ITEMS_PER_STEP):
            yield None

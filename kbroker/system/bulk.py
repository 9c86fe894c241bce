"""What one call would do to a collection, as steps for one that may have a million items."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from heapq import merge
from typing import Any, TypeVar

from kbroker.system.steps import Steps

T = TypeVar("T")
R = TypeVar("R")

_ITEMS_PER_STEP = 64
_SORTED_PER_STEP = 2048
_TABLES = 251  # A prime, so that a key's table says nothing about its slot in that table.
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})


def map_in_steps(function: Callable[[T], R], items: Iterable[T]) -> Steps[list[R]]:
    """For a function that takes a few microseconds. `items` must not change in a pause."""
    results: list[R] = []
    for item in items:
        if results and not len(results) % _ITEMS_PER_STEP:
            yield None
        results.append(function(item))
    return results


def filter_in_steps(is_kept: Callable[[T], object], items: Iterable[T]) -> Steps[list[T]]:
    kept = []
    for count, item in enumerate(items, 1):
        if is_kept(item):
            kept.append(item)
        if not count % _ITEMS_PER_STEP:
            yield None
    return kept


def sort_in_steps(items: list[T], key: Callable[[T], Any] | None = None) -> Steps[list[T]]:
    runs: list[list[Any]] = []
    for start in range(0, len(items), _SORTED_PER_STEP):
        runs.append(items[start : start + _SORTED_PER_STEP])
        runs[-1].sort(key=key)
        yield None
    if len(runs) == 1:
        return runs[0]
    merged = yield from map_in_steps(lambda item: item, merge(*runs, key=key))
    while runs:
        runs.pop()
        yield None
    return merged


def distinct(items: Iterable[T], key: Callable[[T], Hashable] | None = None) -> Steps[list[T]]:
    """One item per key. As in a dict, the last item takes the place of the first."""
    kept: list[T] = []
    places = _Places()
    for count, item in enumerate(items, 1):
        place = places.of(key(item) if key else item, len(kept))
        kept[place : place + 1] = (item,)
        if not count % _ITEMS_PER_STEP:
            yield None
    yield from places.clear(len(kept))
    return kept


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> Steps[list[list[T]]]:
    """The items of each key, in the order in which the keys first appear."""
    groups: list[list[T]] = []
    places = _Places()
    for count, item in enumerate(items, 1):
        if (place := places.of(key(item), len(groups))) == len(groups):
            groups.append([])
        groups[place].append(item)
        if not count % _ITEMS_PER_STEP:
            yield None
    yield from places.clear(len(groups))
    return groups


class _Places:
    """A dict in parts, since one of a million keys takes tens of milliseconds to grow or free."""

    def __init__(self) -> None:
        self._tables: defaultdict[int, dict[Hashable, int]] = defaultdict(dict)

    def of(self, key: Hashable, next_place: int) -> int:
        return self._tables[hash(key) % _TABLES].setdefault(key, next_place)

    def clear(self, size: int) -> Steps[None]:
        while size > _SORTED_PER_STEP and self._tables:
            self._tables.popitem()
            yield None


def release(held: list[Any]) -> Steps[None]:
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

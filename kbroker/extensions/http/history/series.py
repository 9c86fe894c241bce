"""An hour of samples for each of a bounded number of names, and for the total of all names."""

from array import array
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest
from math import isnan, nan
from typing import NamedTuple

from kbroker.system.steps import Steps

STEP_MS = 10_000
SLOTS = 360
MAX_SERIES = 1000
MAX_TOPICS_PER_SERIES = 64
MANY_TOPICS = None  # Stands for the topics of a series that has too many to remember.

_GAP = array("d", [nan]) * SLOTS


class Reading(NamedTuple):
    value: float  # NaN if it is unknown.
    topics: Collection[str] = ()  # Those that went into a group's lag, for the ACLs.


class Series:
    def __init__(self) -> None:
        self.values = array("d")  # Oldest first. All series of a table end in the same slot.
        self.topics: dict[str | None, int] = {}  # With the last slot in which each counted.
        self.idle_slots = SLOTS  # Since its last value above zero.

    def append(self, value: float, skipped_slots: int) -> None:
        if self.values:
            self.values += _GAP[:skipped_slots]
        self.values.append(value)
        self.idle_slots = 0 if value > 0 else self.idle_slots + skipped_slots + 1
        del self.values[:-SLOTS]

    def note_topics(self, topics: Collection[str], slot: int) -> None:
        recent = {name: last for name, last in self.topics.items() if slot - last < SLOTS}
        recent |= dict.fromkeys(topics, slot)
        self.topics = recent if len(recent) <= MAX_TOPICS_PER_SERIES else {MANY_TOPICS: slot}


class SeriesTable:
    """Once it is full, a name that is not at zero takes the place of one that has been idle."""

    def __init__(self) -> None:
        self.slot = -1
        self.series: dict[str, Series] = {}
        self.total = Series()  # Of the known values, also of names without a series.
        # These two are NaN where the total, or the sum of all series, lacks a value. Otherwise 0.
        self.missing_in_total, self.missing_in_series = Series(), Series()

    @property
    def is_full(self) -> bool:
        return len(self.series) >= MAX_SERIES

    def record(
        self, slot: int, readings: Mapping[str, Reading], *, has_all_names: bool
    ) -> Steps[None]:
        """Readers see the slot only after the last step."""
        kept = {n: each for n, each in self.series.items() if n in readings or not has_all_names}
        idle = (
            name
            for name, each in list(kept.items())
            if name in readings and not readings[name].value and each.idle_slots >= SLOTS
        )
        total, is_known, is_tracked = 0.0, has_all_names, has_all_names
        for name, (value, topics) in readings.items():
            total += 0 if isnan(value) else value
            is_known &= not isnan(value)
            is_waiting = name not in kept and value and len(kept) >= MAX_SERIES
            if is_waiting and (evicted := next(idle, None)) is not None:
                del kept[evicted]
            if name not in kept and len(kept) < MAX_SERIES:
                kept[name] = Series()
            if name not in kept:
                is_tracked &= not value
            elif topics:
                kept[name].note_topics(topics, slot)
            yield None
        skipped = slot - self.slot - 1
        for name, each in kept.items():
            each.append(readings[name].value if name in readings else nan, skipped)
        self.total.append(total, skipped)
        self.missing_in_total.append(0 if is_known else nan, skipped)
        self.missing_in_series.append(0 if is_tracked else nan, skipped)
        self.slot, self.series = slot, kept


def summed(rows: Iterable[Iterable[float]]) -> Steps[tuple[list[float | None], list[int]]]:
    """The sum in each slot, and the indexes of the sums that lack a value. Such a sum is None
    instead of 0. Each row starts at the newest slot, and the sums at the oldest."""
    values, partial = list[float | None](), list[int]()
    for column in zip_longest(*rows, fillvalue=0.0):
        if is_short := isnan(value := sum(column)):
            value = sum(each for each in column if not isnan(each))
        if is_short and value:
            partial.append(len(values))
        values.append(None if is_short and not value else round(value, 2))
        yield None
    return values[::-1], [len(values) - 1 - index for index in reversed(partial)]

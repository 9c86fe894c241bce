"""Decides which of a fetcher's throttled partitions are in its fetches (KIP-73).

A partition is first asked for with a limit of no bytes, which shows whether it is behind. One that
is behind is **held**: it stays out of the fetches, so that it delays no other. When the quota
allows, it is **admitted** until it has received one chunk, and then waits for its next turn.
"""

from collections.abc import Callable
from math import inf
from typing import Generic, TypeVar

from kbroker.replication.replication_quota import ReplicationQuota
from kbroker.system.clock import Clock

T = TypeVar("T")


class FollowerThrottle(Generic[T]):
    def __init__(
        self, leader: int, clock: Clock, max_lag_ms: int, on_change: Callable[[T], None]
    ) -> None:
        """`on_change` is told of an entry that was held or released, or has a new byte limit."""
        self._leader, self._clock = leader, clock
        self._max_lag_ms, self._on_change = max_lag_ms, on_change
        self.entries: dict[T, float] = {}  # With the time at which each had last caught up.
        self.held: dict[T, None] = {}  # In their turn's order.
        self._admitted: dict[T, None] = {}
        self._quota: ReplicationQuota | None = None
        self._rate = 0

    def update(self, entry: T, quota: ReplicationQuota | None) -> bool:
        """Returns whether the fetch that is under way is outdated."""
        if quota is None:
            if entry not in self.entries:
                return False
            was_limited = not self._has_caught_up(entry)
            self.remove(entry)
            self._on_change(entry)
            return was_limited
        if entry not in self.entries:
            self.entries[entry] = -inf
            self._on_change(entry)
        has_new_rate = quota.rate != self._rate
        self._quota, self._rate = quota, quota.rate
        for admitted in list(self._admitted) if has_new_rate else ():
            self.hold(admitted)
        return has_new_rate

    def remove(self, entry: T) -> None:
        for entries in self.entries, self.held, self._admitted:
            entries.pop(entry, None)

    def hold(self, entry: T) -> None:
        self._admitted.pop(entry, None)
        self.held[entry] = None
        self._on_change(entry)

    def note_error(self, entry: T) -> None:
        if entry in self._admitted:
            self.hold(entry)

    def admit(self) -> None:
        """Call before each fetch, if any entry is held."""
        assert self._quota
        available, chunk = self._quota.available_to(self._leader), self._quota.chunk_bytes
        while self.held and available > len(self._admitted) * max(chunk, 1):
            entry = next(iter(self.held))
            self._admitted[entry] = self.held.pop(entry)
            self._on_change(entry)

    def max_bytes(self, entry: T, unthrottled: int) -> int:
        assert self._quota
        if self._has_caught_up(entry):
            return unthrottled
        return min(unthrottled, self._quota.chunk_bytes) if entry in self._admitted else 0

    def note_response(self, entry: T, size: int, is_behind: bool) -> None:
        assert self._quota
        is_exempt = self._has_caught_up(entry)
        if not is_exempt:
            self._quota.charge(size)
        if not is_behind:
            self.remove(entry)
            self.entries[entry] = self._clock.monotonic_ms()
            if not is_exempt:
                self._on_change(entry)
        elif not is_exempt and (size or entry not in self._admitted):
            self.hold(entry)

    def _has_caught_up(self, entry: T) -> bool:
        """The leader's high watermark may then wait for this replica, as if it were in the ISR."""
        return self._clock.monotonic_ms() - self.entries[entry] < self._max_lag_ms

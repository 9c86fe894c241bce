"""Exponential back-off between retries, as Kafka's `retry.backoff.ms` and its maximum set it."""

from collections.abc import Iterator
from typing import NamedTuple


class ExponentialBackoff(NamedTuple):
    """A policy without state: the caller keeps its last delay, and sets it to 0 on success."""

    initial_ms: int
    max_ms: int

    def after(self, delay_ms: int) -> int:
        """The delay that follows `delay_ms`."""
        return min(max(self.initial_ms, 2 * delay_ms), self.max_ms)

    def delays_ms(self) -> Iterator[int]:
        delay_ms = 0
        while True:
            yield (delay_ms := self.after(delay_ms))

    def reaches_max_after(self, delay_ms: int) -> bool:
        """True once in a run of failures, which is the moment to log them."""
        return delay_ms < self.after(delay_ms) == self.max_ms

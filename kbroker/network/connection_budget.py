"""The bounds that all connections share: buffer memory, deferred responses and log lines."""

import logging
from math import inf
from typing import Protocol

from kbroker.config.limits import LimitSettings
from kbroker.system import seams

logger = logging.getLogger(__name__)

MAX_COMPLAINTS_PER_PERIOD = 100
_PERIOD_S = 10
_LARGEST_REQUESTS = 3


class BufferHolder(Protocol):
    is_unauthenticated: bool

    def evict(self, cause: str) -> None: ...


class ConnectionBudget:
    def __init__(self, limits: LimitSettings) -> None:
        self.tick = 0  # A coarse clock, cheap enough to note at every read.
        self.deferred_slots = limits.max_parked
        self.held_bytes = 0
        self._held: dict[BufferHolder, int] = {}
        floor = _LARGEST_REQUESTS * limits.max_request_bytes
        self._max_bytes = (
            inf if limits.max_buffered_bytes < 0 else max(limits.max_buffered_bytes, floor)
        )
        self._complaints, self._period_end_s = 0, 0.0

    def hold(self, holder: BufferHolder, size: int) -> None:
        """Sets the holder's bytes. Over the bound it closes the largest, unauthenticated first."""
        self.held_bytes += size - self._held.pop(holder, 0)
        if size:
            self._held[holder] = size
        while size and self.held_bytes > self._max_bytes:
            largest = max(self._held, key=lambda each: (each.is_unauthenticated, self._held[each]))
            largest.evict(
                f"it holds {self._held[largest]} bytes, and queued.max.request.bytes is used up"
            )

    def complain(self, text: str) -> None:
        """Logs a warning at a bounded rate, so that clients cannot fill the disk with them."""
        if (now_s := seams.monotonic()) >= self._period_end_s:
            self._complaints, self._period_end_s = 0, now_s + _PERIOD_S
        self._complaints += 1
        if self._complaints <= MAX_COMPLAINTS_PER_PERIOD:
            logger.warning("%s", text)
        elif self._complaints == MAX_COMPLAINTS_PER_PERIOD + 1:
            logger.warning("further lines about clients are left out for up to %d s", _PERIOD_S)

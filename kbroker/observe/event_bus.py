"""The event bus. A slow subscriber never slows the broker: its lost events are counted."""

import asyncio
from collections import deque
from collections.abc import Iterable
from typing import Any, Self

from kbroker.errors import ConfigError
from kbroker.system.clock import Clock

APPEND, CHANGE, REFUSAL, WARNING = KINDS = "append", "change", "refusal", "warning"
DROPPED = "dropped"
MAX_QUEUED_EVENTS = 10_000
MAX_REFUSALS_PER_PERIOD = 1000
_PERIOD_MS = 60_000

Event = dict[str, Any]


class EventBus:
    def __init__(self, clock: Clock) -> None:
        self.dropped = 0
        self.wanted: set[str] = set()  # A hot path checks this before building an event.
        self._clock = clock
        self._refusals = self._period_end_ms = 0
        self._subscriptions: list[EventSubscription] = []

    def publish(self, kind: str, **fields: object) -> None:
        if kind not in self.wanted:
            return
        now_ms = self._clock.now_ms()
        if kind == REFUSAL:  # Any client can cause these, and so crowd out other events.
            if now_ms >= self._period_end_ms:
                self._refusals, self._period_end_ms = 0, now_ms + _PERIOD_MS
            self._refusals += 1
            if self._refusals > MAX_REFUSALS_PER_PERIOD + 1:
                return
            if self._refusals > MAX_REFUSALS_PER_PERIOD:
                fields = {"muted_until": self._period_end_ms}
        event = {"time": now_ms, "kind": kind, **fields}
        for each in self._subscriptions:
            if kind in each.kinds and not each._offer(event):
                self.dropped += 1

    def subscribe(self, kinds: Iterable[str] = ()) -> "EventSubscription":
        kinds = frozenset(kinds) or frozenset(KINDS)
        if unknown := kinds.difference(KINDS):
            raise ConfigError(f"{min(unknown)!r} is no kind of event; give {', '.join(KINDS)}")
        self._subscriptions.append(subscription := EventSubscription(self, kinds))
        self.wanted |= kinds
        return subscription

    def close(self) -> None:
        for each in self._subscriptions[:]:
            each.close()

    def _forget(self, subscription: "EventSubscription") -> None:
        self._subscriptions.remove(subscription)
        self.wanted = {kind for each in self._subscriptions for kind in each.kinds}


class EventSubscription:
    """Iterate it with `async for`, inside `with`. It ends when it is closed or the broker stops."""

    def __init__(self, bus: EventBus, kinds: frozenset[str]) -> None:
        self.kinds = kinds
        self._bus = bus
        self._queue: deque[Event] = deque()
        self._has_news = asyncio.Event()
        self._is_closed = False

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._bus._forget(self)
            self._has_news.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._queue:
            if self._is_closed:
                raise StopAsyncIteration
            self._has_news.clear()
            await self._has_news.wait()
        return self._queue.popleft()

    def _offer(self, event: Event) -> bool:
        """If the queue is full, counts the event in a `dropped` event and returns False."""
        queue = self._queue
        if len(queue) < MAX_QUEUED_EVENTS:
            queue.append(event)
            self._has_news.set()
            return True
        if queue[-1]["kind"] != DROPPED:
            queue.append({"time": event["time"], "kind": DROPPED, "count": 0})
        queue[-1]["count"] += 1
        return False

"""Kafka's DelayedFetch: a fetch that waits for records, and is retried when a partition changes."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from types import CoroutineType
from typing import Any, Generic, Protocol, TypeVar

from kbroker.system.completion import Completion
from kbroker.system.scheduler import Scheduler

T = TypeVar("T")


class Watched(Protocol):
    """A partition, or a session that watches partitions itself."""

    watchers: dict[Callable[[], None], None]


class DelayedFetch(Generic[T]):
    def __init__(
        self,
        watched: Iterable[Watched],
        max_wait_ms: int,
        attempt: Callable[[bool], T | Coroutine[Any, Any, T | None] | None],
        scheduler: Scheduler,
    ) -> None:
        """`attempt` is told whether time is up, and must answer if it is. One that takes long
        returns a coroutine, and is tried again if anything changes while that runs."""
        self.future: Completion[T] = Completion()
        self._watched = list(watched)
        self._attempt = attempt
        self._scheduler = scheduler
        self._is_woken = self._is_time_up = False
        self._running: asyncio.Task[T | None] | None = None
        self._max_wait_ms = max_wait_ms
        scheduler.timeouts.add(max_wait_ms, self._expire)
        for each in self._watched:
            each.watchers[self.wake] = None
        self.future.add_done_callback(self._stop_watching)

    def wake(self) -> None:
        # Deferred, so that one reply carries all that a producer's pipelined requests append.
        if not self._is_woken:
            self._is_woken = True
            self._scheduler.defer(self._try)

    def _expire(self) -> None:
        self._is_time_up = True
        self.wake()

    def _try(self) -> None:
        if self._running or self.future.done():
            return
        self._is_woken = False
        try:
            outcome = self._attempt(self._is_time_up)
        except Exception as error:  # noqa: BLE001
            self.future.fail(error)  # Only this request failed, so the broker goes on.
            return
        if isinstance(outcome, CoroutineType):
            self._running = self._scheduler.start(outcome)
            self._running.add_done_callback(partial(self._scheduler.run, self._finish))
        elif outcome is not None:
            self.future.complete(outcome)  # type: ignore[arg-type]

    def _finish(self, attempt: asyncio.Task[T | None]) -> None:
        self._running = None
        if attempt.cancelled() or self.future.done():
            return
        if error := attempt.exception():
            self.future.fail(error)
        elif (response := attempt.result()) is not None:
            self.future.complete(response)
        elif self._is_woken:
            self._scheduler.defer(self._try)

    def _stop_watching(self, _: object) -> None:
        self._scheduler.timeouts.cancel(self._max_wait_ms, self._expire)
        if self._running:
            self._running.cancel()
        for each in self._watched:
            each.watchers.pop(self.wake, None)

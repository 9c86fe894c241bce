"""A result that is not known yet, and whose callbacks run as soon as it is."""

import asyncio
from collections.abc import Callable, Generator
from typing import Any, Generic, Self, TypeVar

from kbroker.system.scheduler import Scheduler, resolve

T = TypeVar("T")


class Completion(Generic[T]):
    """An `asyncio.Future` calls back in the next turn of the loop. This saves a waiting client that
    turn, so complete it only where no change of state is half done. The first outcome counts."""

    __slots__ = ("_callbacks", "_error", "_is_done", "_result")
    _result: T

    def __init__(self) -> None:
        self._callbacks: list[Callable[[Any], object]] = []
        self._error: BaseException | None = None
        self._is_done = False

    def done(self) -> bool:
        return self._is_done

    def cancelled(self) -> bool:
        return isinstance(self._error, asyncio.CancelledError)

    def exception(self) -> BaseException | None:
        return self._error

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """The last one added runs first, so a reply goes out before its request is cleaned up."""
        if self._is_done:
            asyncio.get_running_loop().call_soon(callback, self)
        else:
            self._callbacks.append(callback)

    def complete(self, result: T) -> None:
        if not self._is_done:
            self._result, self._is_done = result, True
            self._on_done()

    def fail(self, error: BaseException) -> None:
        if not self._is_done:
            self._error, self._is_done = error, True
            self._on_done()

    def _call_back(self) -> None:
        while self._callbacks:
            self._callbacks.pop()(self)

    _on_done = _call_back

    def cancel(self) -> None:
        if not self._is_done:
            self.fail(asyncio.CancelledError())

    def __await__(self) -> Generator[Any, None, T]:
        """The task resumes in a later turn, because one task cannot run inside another."""
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.add_done_callback(lambda _: resolve(woken, None))
        try:
            yield from woken
        finally:
            self.cancel()
        return self.result()


class DeferredCompletion(Completion[T]):
    """Calls back at the scheduler's next `settle`, so it may be completed anywhere. All replies
    that one sync completes are done by then, and a connection sends them together."""

    __slots__ = ("_scheduler",)

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._scheduler = scheduler

    def _on_done(self) -> None:
        if self._callbacks:
            self._scheduler.defer(self._call_back)


Pending = asyncio.Future[T] | Completion[T]

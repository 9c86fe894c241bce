"""Owns all deferred work of one broker, so that none of it fails unseen or outlives it."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from kbroker.errors import KbrokerError
from kbroker.system import seams
from kbroker.system.clock import Clock, Timer
from kbroker.system.garbage_collector import collect_young
from kbroker.system.timeouts import Timeouts

logger = logging.getLogger(__name__)

T = TypeVar("T")

# The shortest slice is about the time that a record takes to get from a producer to a consumer.
SHORTEST_SLICE_S, LONGEST_SLICE_S = 0.0002, 0.002
# A turn of the loop costs a tenth of the shortest slice, a waste while nobody else has work.
_IDLE_TURN_S, _IDLE_TURNS, _IDLE_SLICE_S = 0.00008, 50, 0.001


class LoopProgress:
    """Counts a loop's slices of work, so that another thread can tell busy from stuck."""

    slices = 0


class _LoopThread(threading.local):
    def __init__(self) -> None:
        self.progress = LoopProgress()


LOOP_THREAD = _LoopThread()


def new_task(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """The task begins in a later turn of the loop. The loop's own task factory is passed over,
    because an eager one would run the work in the middle of the caller's change of state."""
    return asyncio.Task(work, loop=asyncio.get_running_loop())


class Scheduler:
    """An exception in a callback or a background task means that an invariant is broken:
    nothing further runs, and `on_failure` stops the broker. Code that answers a request catches its
    own exceptions, and closes only that connection."""

    def __init__(self, clock: Clock, on_failure: Callable[[BaseException], None]) -> None:
        self.clock = clock
        self.timeouts = Timeouts(clock, self.call_later)
        self._on_failure = on_failure
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._closed = False
        self._failure: BaseException | None = None
        self._deferred: deque[Callable[[], None]] = deque()
        self._has_turn_coming = False
        self._is_settling = False

    def run(self, callback: Callable[..., None], *arguments: object) -> None:
        if self._closed:
            return
        LOOP_THREAD.progress.slices += 1
        try:
            callback(*arguments)
        except Exception as error:  # noqa: BLE001
            self.fail(error)

    def call_soon(self, callback: Callable[[], None]) -> None:
        asyncio.get_running_loop().call_soon(self.run, callback)

    def defer(self, callback: Callable[[], None]) -> None:
        """Runs the callback at the next `settle`, or in a later turn if many are waiting."""
        if not self._has_turn_coming:
            self._ask_for_turn()
        self._deferred.append(callback)

    def settle(self) -> None:
        """Runs the deferred callbacks. Call it only where no change of state is half done."""
        if self._deferred and not self._is_settling:
            self._is_settling = True
            deadline = seams.perf_counter() + LONGEST_SLICE_S
            for _ in range(len(self._deferred)):
                self.run(self._deferred.popleft())
                if seams.perf_counter() >= deadline:
                    break
            self._is_settling = False

    def run_and_settle(self, callback: Callable[..., None], *arguments: object) -> None:
        """For a callback of the loop. What it defers needs no turn of its own."""
        had_turn_coming, self._has_turn_coming = self._has_turn_coming, True
        self.run(callback, *arguments)
        self.settle()
        self._has_turn_coming = had_turn_coming
        if self._deferred:
            self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        if not self._has_turn_coming:
            self._has_turn_coming = True
            self.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._has_turn_coming = False
        self.settle()
        if self._deferred:
            self._ask_for_turn()

    def call_later(self, delay_ms: float, callback: Callable[[], None]) -> Timer:
        return self.clock.call_later(delay_ms, partial(self.run, callback))

    async def sleep(self, delay_ms: float) -> None:
        await self.wait(asyncio.Event(), delay_ms)

    async def wait(self, event: asyncio.Event, timeout_ms: float) -> None:
        """Waits for the event, and sets it once the time is up."""
        timer = self.call_later(timeout_ms, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task whose outcome, and failure, the caller handles."""
        task = new_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        if self._closed:
            task.cancel()
        return task

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a background task, whose failure stops the broker."""
        task = self.start(work)
        task.add_done_callback(self._check)
        return task

    def every(self, interval_ms: float, action: Callable[[], Awaitable[None]]) -> None:
        async def repeat() -> None:
            while True:
                await self.sleep(interval_ms)
                await action()

        self.spawn(repeat())

    def abandon_tasks(self) -> None:
        for task in list(self._tasks):  # A cancelled wait may start a task to tidy up.
            task.cancel()

    async def cancel_tasks(self) -> None:
        """Cancels and awaits all tasks, including those that start meanwhile."""
        while cancelled := list(self._tasks):
            self.abandon_tasks()
            await asyncio.gather(*cancelled, return_exceptions=True)
            await asyncio.sleep(0)  # The tasks' callbacks run, and take them off the list.

    def close(self) -> None:
        self._closed = True

    def _check(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """Stops the broker. Code that applies committed state calls it, whoever its caller is."""
        if error is self._failure:
            return
        self._failure = error
        if isinstance(error, KbrokerError):
            logger.error("stopping: %s", error)
        else:
            logger.critical("stopping after an internal error", exc_info=error)
        self.close()
        self._on_failure(error)


class Pacer:
    """Lets long Python work share the loop. On a thread it would starve the loop of the GIL."""

    def __init__(self, *, is_awaited: bool = False) -> None:
        """Work that clients are waiting for takes the longest slices from the start."""
        self._shortest_s = LONGEST_SLICE_S if is_awaited else SHORTEST_SLICE_S
        self._deadline = seams.perf_counter() + self._shortest_s
        self._idle_turns = 0

    @property
    def is_due(self) -> bool:
        return seams.perf_counter() >= self._deadline

    async def breathe(self) -> None:
        if self.is_due:
            LOOP_THREAD.progress.slices += 1
            collect_young()
            left_s = seams.perf_counter()
            await asyncio.sleep(0)
            # Take as long as the others did, so that this work progresses on a busy loop.
            away_s = (now_s := seams.perf_counter()) - left_s
            self._idle_turns = self._idle_turns + 1 if away_s < _IDLE_TURN_S else 0
            least_s = SHORTEST_SLICE_S if self._idle_turns < _IDLE_TURNS else _IDLE_SLICE_S
            self._deadline = now_s + min(max(away_s, least_s, self._shortest_s), LONGEST_SLICE_S)


def resolve(future: asyncio.Future[T], result: T) -> None:
    """Sets the result, unless the future is already done or cancelled."""
    if not future.done():
        future.set_result(result)


def reject(future: asyncio.Future[Any], error: Exception) -> None:
    if not future.done():
        future.set_exception(error)

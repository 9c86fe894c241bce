"""Long work, written as a generator that yields wherever it may pause.

The same work can then run on the loop in short slices, or straight through in an offline tool.
Most requests end within their first slice, and those cost no task and no turn of the loop.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from types import GeneratorType
from typing import Any, TypeVar, cast

from kbroker.system import seams
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.system.threads import ConcurrencyLimit, Threads

T = TypeVar("T")

# A bare `yield` allows a pause, after which any shared state may have changed. The work between
# two of them should take well under a millisecond. Yield a job only through `on_thread` or
# `awaiting`.
Steps = Generator[Callable[[], Any] | None, Any, T]

FIRST_SLICE_S = 0.001
_NO_OTHER_OWNER = 2  # References to an item of a list: the list's, and the argument's.


class _LimitedJob(partial[Any]):
    limit: ConcurrencyLimit


class _AwaitedJob(partial[Any]):
    pass


def awaiting(start: Callable[[], Awaitable[T]]) -> Steps[T]:
    """Waits for a coroutine, which is not started if the steps are abandoned. It always pauses, and
    `unpaced` cannot run it."""
    return cast(T, (yield _AwaitedJob(start)))


def on_thread(job: Callable[[], T], limit: ConcurrencyLimit | None = None) -> Steps[T]:
    """Runs a long call into C that releases the GIL on a thread. It always pauses.

    A `limit` is for a job with a large result. The steps wait for one of the limit's permits, and
    hold it until they drop the result, which they must do before their next limited job.
    """
    if limit:
        job = _LimitedJob(job)
        job.limit = limit
    return cast(T, (yield job))


def take_permit(limit: ConcurrencyLimit) -> Steps[None]:
    """Waits for a permit before building something large. It is held as after `on_thread`."""
    return on_thread(lambda: None, limit)


def rechecking(steps: Steps[T], check: Callable[[], object]) -> Steps[T]:
    """Calls `check` after each pause. `check` raises if the steps must not continue."""
    try:
        job = next(steps)
        while True:
            try:
                results = [(yield job)]
            except Exception as error:  # noqa: BLE001
                check()
                job = steps.throw(error)
            else:
                check()
                job = steps.send(results.pop())  # No name here keeps a large result alive.
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()


def without_first_pauses(steps: Steps[T]) -> Steps[T]:
    """Skips the pauses before the first job for a thread."""
    try:
        while (job := next(steps)) is None:
            pass
        while True:
            try:
                result = yield job
            except Exception as error:  # noqa: BLE001
                job = steps.throw(error)
            else:
                job = steps.send(result)
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()


def at_once(steps: Steps[T]) -> T | None:
    """Returns the result if the steps need no pause. Otherwise abandons them and returns None."""
    try:
        next(steps)
    except StopIteration as end:
        return cast(T, end.value)
    steps.close()
    return None


def as_steps(outcome: Steps[T] | T) -> Steps[T]:
    """Wraps the result of a function that may or may not be written as steps."""
    if isinstance(outcome, GeneratorType):
        return cast(T, (yield from outcome))
    return cast(T, outcome)


def begin(steps: Steps[T], threads: Threads) -> T | Coroutine[Any, Any, T]:
    """Runs the first slice now. Returns the result, or a coroutine that does the rest."""
    deadline = seams.perf_counter() + FIRST_SLICE_S
    try:
        while (job := next(steps)) is None and seams.perf_counter() < deadline:
            pass
    except StopIteration as end:
        result: T = end.value  # `cast` would be a call, for every request.
        return result
    return _resume(steps, job, threads, Pacer())


def detach(steps: Steps[None], scheduler: Scheduler, threads: Threads) -> None:
    """Runs the first slice now, and any rest as a task that nobody waits for."""
    if rest := begin(steps, threads):
        scheduler.spawn(rest)


async def paced(steps: Steps[T], threads: Threads | None = None, pacer: Pacer | None = None) -> T:
    """Runs the steps to their end in slices. Only steps that call `on_thread` need `threads`.

    The first step runs before any pause. A caller that runs many in a row passes its own pacer, and
    pauses with it between them.
    """
    try:
        job = next(steps)
    except StopIteration as end:
        return cast(T, end.value)
    return await _resume(steps, job, threads, pacer or Pacer())


def unpaced(steps: Steps[T]) -> T:
    """Runs the steps to their end without pausing, for callers that serve no client meanwhile."""
    try:
        job = next(steps)
        while True:
            try:
                result = job() if job else None
            except Exception as error:  # noqa: BLE001
                job = steps.throw(error)
            else:
                job = steps.send(result)
    except StopIteration as end:
        return cast(T, end.value)


async def _resume(
    steps: Steps[T], job: Callable[[], Any] | None, threads: Threads | None, pacer: Pacer
) -> T:
    permit: asyncio.Semaphore | None = None
    permitted: list[object] = []  # The result that the permit is held for.
    try:
        while True:
            if job is None:
                if permit and permitted and sys.getrefcount(permitted[0]) <= _NO_OTHER_OWNER:
                    permit.release()
                    permit, permitted = None, []
                if pacer.is_due:
                    await pacer.breathe()
                job = next(steps)
                continue
            assert threads
            if isinstance(job, _LimitedJob):
                if permit:
                    permit.release()
                    permit, permitted = None, []
                await (permits := threads.permits_of(job.limit)).acquire()
                permit = permits
            try:
                results = [await (job() if isinstance(job, _AwaitedJob) else threads.run(job))]
            except Exception as error:  # noqa: BLE001
                if isinstance(job, _LimitedJob):
                    permitted = [object()]  # There is no result to hold it for.
                job = steps.throw(error)
            else:
                if isinstance(job, _LimitedJob):
                    permitted = results[:]
                job = steps.send(results.pop())
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()
        if permit:
            permit.release()

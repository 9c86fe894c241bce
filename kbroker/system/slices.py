"""Long loops that only compute, for coroutines that must share the event loop."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar, cast

from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps

T = TypeVar("T")

_ITEMS_PER_STEP = 8


async def sliced(steps: Steps[T], pacer: Pacer | None = None) -> T:
    """Like `paced`, for steps that hand nothing to a thread."""
    pacer = pacer or Pacer()
    try:
        while True:
            job = next(steps)
            assert job is None
            if pacer.is_due:
                await pacer.breathe()
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()


def hurried(steps: Steps[T]) -> Steps[T]:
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


def collect(items: Iterable[T]) -> Steps[list[T]]:
    """`list(items)`, for items that each take some microseconds to make."""
    collected: list[T] = []
    for item in items:
        collected.append(item)
        if not len(collected) % _ITEMS_PER_STEP:
            yield None
    return collected


def count(items: Iterable[T]) -> Steps[Counter[T]]:
    counts: Counter[T] = Counter()
    for item in items:
        counts[item] += 1
        yield None
    return counts


async def listed(items: Iterable[T]) -> list[T]:
    return await sliced(collect(items))

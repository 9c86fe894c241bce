"""Runs the functions of `operations`, which may take any time and hold the GIL while they do."""

import pickle
from collections.abc import Callable
from typing import Protocol, TypeVar, TypeVarTuple

from kbroker.schemas.schema import TooCostlyError, WorkersBusyError
from kbroker.system.threads import Threads

__all__ = ["SchemaRunner", "TooCostlyError", "WorkerPoolRunner", "WorkersBusyError", "run_inline"]

MAX_CPU_S = 2.0
_FOR_PRODUCERS = "first_invalid", "record_names"

Args = TypeVarTuple("Args")
R = TypeVar("R")


class SchemaRunner(Protocol):
    async def __call__(self, function: Callable[[*Args], R], /, *args: *Args) -> R:
        """Raises what the function raises, `TooCostlyError` or `WorkersBusyError`."""


class WorkerPoolRunner:
    """It holds nothing that needs closing: the children are shared, and end when idle."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    async def __call__(self, function: Callable[[*Args], R], /, *args: *Args) -> R:
        from kbroker.schemas.worker_pool import POOL  # Its imports would slow a broker's start.

        queue = "produce" if function.__name__ in _FOR_PRODUCERS else "other"
        request = pickle.dumps((MAX_CPU_S, function, args))
        result: R = await self._threads.wait_for(POOL.submit(queue, request))
        return result


async def run_inline(function: Callable[[*Args], R], /, *args: *Args) -> R:
    """A `SchemaRunner` without bounds, for where nothing else waits for the event loop."""
    return function(*args)

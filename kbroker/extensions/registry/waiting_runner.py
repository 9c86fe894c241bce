"""Lets requests wait for the schema workers, whose own queue refuses what does not fit."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from kbroker.schemas.schema import WorkersBusyError
from kbroker.schemas.workers import SchemaRunner

_MAX_CALLS = 32  # Far below that queue's length, which all brokers of a process share.
_MAX_WAIT_S = 30

Args = TypeVarTuple("Args")
R = TypeVar("R")


class WaitingRunner:
    """When a fleet of serializers starts, each registers a schema at once. A connection has one
    request under way, so the limits on connections bound how many wait here."""

    def __init__(self, runner: SchemaRunner) -> None:
        self._runner, self._calls = runner, asyncio.Semaphore(_MAX_CALLS)

    async def __call__(self, function: Callable[[*Args], R], /, *args: *Args) -> R:
        try:
            async with asyncio.timeout(_MAX_WAIT_S):
                await self._calls.acquire()
        except TimeoutError:
            raise WorkersBusyError(
                f"other schemas were being checked for {_MAX_WAIT_S} s"
            ) from None
        try:
            return await self._runner(function, *args)
        finally:
            self._calls.release()

"""The one retry loop for requests to brokers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from kbroker.rpc.errors import ClientError

T = TypeVar("T")


async def retry(
    attempt: Callable[[], Awaitable[T]],
    delays_ms: Iterable[int],
    should_retry: Callable[[ClientError], bool] = lambda _: True,
) -> T:
    """Tries again after each delay, and raises the last error once the delays run out."""
    for delay_ms in delays_ms:
        try:
            return await attempt()
        except ClientError as error:
            if not should_retry(error):
                raise
        await asyncio.sleep(delay_ms / 1000)
    return await attempt()


async def gather_all(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Raises the first error only after every call has ended, so that a retry overlaps none."""
    results = []
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results

"""Runs an async generator on a thread and a loop of its own, for a caller that blocks."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

T = TypeVar("T")

MAX_AHEAD = 2


def run_ahead(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Yields the items, while up to `MAX_AHEAD` further ones are made. The caller's thread may have
    a running loop, as in a notebook. Closing the generator cancels the work and waits for it."""
    ready: SimpleQueue[list[T]] = SimpleQueue()  # An empty list comes last.
    room = asyncio.Semaphore(MAX_AHEAD - 1)

    async def hand_over() -> None:
        async with aclosing(items):
            async for item in items:
                ready.put([item])
                await room.acquire()

    loop = asyncio.new_event_loop()
    task = loop.create_task(hand_over())
    task.add_done_callback(lambda _: ready.put([]))
    thread = Thread(
        target=loop.run_until_complete,
        args=[asyncio.wait([task])],
        name="kbroker-fetch",
        daemon=True,
    )
    thread.start()
    try:
        while taken := ready.get():
            loop.call_soon_threadsafe(room.release)
            yield taken.pop()
        task.result()
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()

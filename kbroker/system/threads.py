"""A thread pool for calls that block in C. They run no other Python, so the GIL stays free.

Every sync passes through it. A job costs about 44 µs of CPU with `submit` and 59 µs with `run`,
against 82 µs and 106 µs with `ThreadPoolExecutor` (CPython 3.11, an empty job).
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

from kbroker.system.scheduler import reject, resolve

MAX_THREADS = 8

T = TypeVar("T")
Job = Callable[[], object]
Done = Callable[[Exception | None], None]
Jobs = SimpleQueue[tuple[Job, Done] | None]


class ConcurrencyLimit(NamedTuple):
    """How many jobs of one kind a broker runs at once. The others wait in order."""

    name: str
    max_jobs: int


class Threads:
    def __init__(self) -> None:
        self._jobs: Jobs = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._urgent_jobs: Jobs = SimpleQueue()
        self._urgent_thread: threading.Thread | None = None
        self._unfinished = 0
        self._drained: asyncio.Future[None] | None = None
        self._permits: dict[ConcurrencyLimit, asyncio.Semaphore] = {}

    def permits_of(self, limit: ConcurrencyLimit) -> asyncio.Semaphore:
        return self._permits.setdefault(limit, asyncio.Semaphore(limit.max_jobs))

    @property
    def is_busy(self) -> bool:
        return self._unfinished > 0

    def submit(self, job: Job, done: Done) -> None:
        """Calls `done` on the loop afterwards, with the job's exception if it had one."""
        self._unfinished += 1
        if len(self._threads) < min(self._unfinished, MAX_THREADS):
            self._threads.append(self._start_thread(self._jobs))
        self._jobs.put((job, done))

    def submit_urgent(self, job: Job, done: Done) -> None:
        """Like `submit`, on a thread that takes no other jobs, so that none of them delays it."""
        self._unfinished += 1
        self._urgent_thread = self._urgent_thread or self._start_thread(self._urgent_jobs)
        self._urgent_jobs.put((job, done))

    async def run(self, job: Callable[[], T]) -> T:
        results: list[T] = []
        finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.submit(
            lambda: results.append(job()),
            lambda error: reject(finished, error) if error else resolve(finished, None),
        )
        await finished
        return results.pop()

    async def wait_for(self, job: Future[T]) -> T:
        """Waits for a job that runs elsewhere. It counts as unfinished, but takes no thread."""
        self._unfinished += 1
        try:
            return await asyncio.wrap_future(job)
        finally:
            self._finish(lambda _: None, None)

    async def drain(self) -> None:
        while self._unfinished:
            self._drained = asyncio.get_running_loop().create_future()
            await self._drained

    async def close(self) -> None:
        await self.drain()
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()
        if self._urgent_thread:
            self._urgent_jobs.put(None)
            self._urgent_thread.join()
            self._urgent_thread = None

    def _start_thread(self, jobs: Jobs) -> threading.Thread:
        work = partial(self._work, asyncio.get_running_loop(), jobs)
        thread = threading.Thread(target=work, name="kbroker-disk", daemon=True)
        thread.start()
        return thread

    def _work(self, loop: asyncio.AbstractEventLoop, jobs: Jobs) -> None:
        while item := jobs.get():
            loop.call_soon_threadsafe(self._finish, item[1], _attempt(item[0]))
            # A job keeps its files open for as long as anything refers to it.
            del item

    def _finish(self, done: Done, error: Exception | None) -> None:
        self._unfinished -= 1
        if self._drained and not self._unfinished:
            resolve(self._drained, None)
        done(error)


def _attempt(job: Job) -> Exception | None:
    try:
        job()
    except Exception as error:  # noqa: BLE001
        return error
    return None

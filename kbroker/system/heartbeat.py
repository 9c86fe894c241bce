"""The broker heartbeat, which continues while the event loop is busy and stops if it is stuck."""

import asyncio
import threading
import time
from collections.abc import Callable

from kbroker.system.scheduler import LOOP_THREAD
from kbroker.system.threads import Threads

_POLL_INTERVAL_S = 0.01


async def beat_while_loop_runs(
    beat: Callable[[], bool], interval_s: float, threads: Threads
) -> None:
    """Calls `beat` on a thread at each interval, until it returns false.

    A timer on the loop would wait for several whole turns, and with thousands of busy connections
    one turn takes seconds. So the thread only waits for the loop to end one more slice of work.
    """
    loop, progress, is_over = asyncio.get_running_loop(), LOOP_THREAD.progress, threading.Event()

    def note_progress() -> None:
        progress.slices += 1

    def repeat() -> None:
        due_s = time.monotonic() + interval_s
        while not is_over.wait(due_s - time.monotonic()):
            seen = progress.slices
            loop.call_soon_threadsafe(note_progress)  # An idle loop has no other work.
            while progress.slices == seen:
                if is_over.wait(_POLL_INTERVAL_S):
                    return
            due_s = time.monotonic() + interval_s
            if not beat():
                return

    try:
        await threads.run(repeat)
    finally:
        is_over.set()

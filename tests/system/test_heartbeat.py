"""The heartbeat that renews a broker's session. compat/cluster has the same against etcd."""

import asyncio
import threading

import pytest

from kbroker.system.heartbeat import beat_while_loop_runs
from kbroker.system.scheduler import Pacer
from kbroker.system.threads import Threads

pytestmark = pytest.mark.asyncio


async def test_it_beats_within_one_turn_of_many_slices_and_not_while_the_loop_is_stuck():
    beats, threads, heard = threading.Semaphore(0), Threads(), []

    def beat():
        beats.release()
        return True

    async def take_a_slice():
        pacer = Pacer()
        while len(heard) < 5 and not pacer.is_due:
            heard.extend([True] * beats.acquire(timeout=0.01))
        await pacer.breathe()

    beating = asyncio.create_task(beat_while_loop_runs(beat, 0.001, threads))
    try:
        await asyncio.gather(*(take_a_slice() for _ in range(1000)))  # All begin in one turn.
        assert len(heard) == 5
        while beats.acquire(blocking=False):
            pass
        # The loop is stuck here. One beat may be under way, and one may have seen the last slice.
        assert sum(beats.acquire(timeout=0.05) for _ in range(5)) <= 2
        await asyncio.to_thread(beats.acquire)  # An idle loop keeps it up.
    finally:
        beating.cancel()
        await threads.close()


async def test_it_ends_when_a_beat_says_so():
    answers, threads = [False, True, True], Threads()
    await beat_while_loop_runs(answers.pop, 0.001, threads)
    await threads.close()
    assert not answers

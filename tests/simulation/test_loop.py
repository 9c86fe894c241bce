import asyncio
import gc
import time

import pytest

from kbroker.system import seams
from kbroker.system.ids import new_id
from kbroker.system.steps import paced
from tests.simulation.loop import EPOCH_MS, DeadlockError, SimulatedClock, SimulatedLoop
from tests.simulation.threads import SimulatedThreads


async def tick(times):
    try:
        while True:
            await asyncio.sleep(1)
            times.append(round(asyncio.get_running_loop().time()))
    finally:
        times.append("ended")


def test_a_timeout_of_a_day_passes_in_virtual_time():
    loop = SimulatedLoop(1)
    clock = SimulatedClock(loop)
    with pytest.raises(TimeoutError):
        loop.run(asyncio.wait_for(asyncio.Event().wait(), 86_400))
    clock.offset_ms = -400_000
    assert clock.now_ms() == EPOCH_MS + 86_000_000
    assert int(clock.monotonic_ms()) == 86_400_000


def test_a_deadlock_ends_the_run_and_the_seams_are_real_again():
    with pytest.raises(DeadlockError):
        SimulatedLoop(1).run(asyncio.Event().wait())
    assert seams.perf_counter is time.perf_counter and gc.isenabled()


def test_an_error_in_a_callback_ends_the_run():
    loop = SimulatedLoop(1)
    loop.call_later(1, divmod, 1, 0)
    with pytest.raises(ZeroDivisionError):
        loop.run(asyncio.sleep(2))


def test_a_paused_process_continues_and_a_crashed_one_runs_nothing_more():
    loop, times = SimulatedLoop(1), []

    async def main():
        process = loop.new_process("a")
        process.spawn(tick(times))
        await asyncio.sleep(2.2)
        process.pause()
        await asyncio.sleep(5)
        process.resume()
        await asyncio.sleep(1.5)
        process.crash()
        process.resume()
        await asyncio.sleep(5)
        gc.collect()
        return times[:]

    assert loop.run(main()) == [1, 2, 7, 8]


def test_no_cleanup_is_left_for_a_later_run():
    loop, ended = SimulatedLoop(1), []

    async def inner():
        try:
            await asyncio.sleep(10)
        finally:
            try:
                await asyncio.sleep(10)
            finally:
                ended.append(asyncio.get_running_loop())

    async def main():
        loop.new_process("a").spawn(outer())
        await asyncio.sleep(1)

    async def outer():
        await work

    work = inner()
    loop.run(main())
    assert ended == [loop]


def outcomes_of(seed):
    loop = SimulatedLoop(seed)

    async def main():
        threads, jobs = SimulatedThreads(loop.rng("threads")), []
        for number in range(20):
            threads.submit(lambda number=number: jobs.append(number), lambda _: None)
        assert threads.is_busy
        await threads.close()
        assert sorted(jobs) == list(range(20))
        steps = []
        await asyncio.gather(*(paced(steps.append(each) for each in name * 500) for name in "ab"))
        return new_id(), jobs, steps

    return loop.run(main())


def test_the_seed_decides_ids_the_order_of_jobs_and_where_steps_pause():
    assert outcomes_of(1) == outcomes_of(1)
    for outcomes in zip(*map(outcomes_of, range(1, 9)), strict=True):
        assert any(each != outcomes[0] for each in outcomes)


def test_the_error_of_a_job_reaches_its_caller():
    loop = SimulatedLoop(1)
    with pytest.raises(ZeroDivisionError):
        loop.run(SimulatedThreads(loop.rng("threads")).run(lambda: 1 / 0))

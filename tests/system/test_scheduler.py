import asyncio

import pytest

from kbroker.system import seams
from kbroker.system.clock import Clock
from kbroker.system.completion import Completion, DeferredCompletion
from kbroker.system.scheduler import Scheduler


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        (lambda future: future.complete(1), int),
        (lambda future: future.fail(OSError()), OSError),
        (lambda future: future.cancel(), asyncio.CancelledError),
    ],
)
def test_one_task_may_end_a_completion_that_another_awaits(end, expected):
    async def wait(future):
        return await future

    async def main():
        future, called = Completion(), []
        future.add_done_callback(called.append)
        waiter = asyncio.create_task(wait(future))
        await asyncio.sleep(0)
        end(future)
        assert called == [future]
        (outcome,) = await asyncio.gather(waiter, return_exceptions=True)
        assert isinstance(outcome, expected)

    asyncio.run(main())


def test_tasks_that_begin_while_others_are_cancelled_end_too():
    async def main():
        scheduler, late = Scheduler(Clock(), pytest.fail), []

        async def wait():
            future = Completion()
            future.add_done_callback(lambda _: late.append(scheduler.spawn(asyncio.sleep(60))))
            try:
                await future
            finally:
                late.append(scheduler.spawn(asyncio.sleep(60)))

        scheduler.spawn(wait())
        await asyncio.sleep(0)
        await scheduler.cancel_tasks()
        assert [task.cancelled() for task in late] == [True, True]
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


def test_completions_of_one_callback_call_back_together_and_need_no_further_turn(monkeypatch):
    async def main():
        scheduler, seen, turns = Scheduler(Clock(), pytest.fail), [], []
        monkeypatch.setattr(scheduler, "call_soon", turns.append)
        monkeypatch.setattr(seams, "perf_counter", lambda: 0.0)
        both = [DeferredCompletion(scheduler) for _ in range(2)]
        both[0].add_done_callback(lambda _: seen.append([each.done() for each in both]))
        scheduler.run_and_settle(lambda: [each.complete(1) for each in both])
        assert (seen, turns) == ([[True, True]], [])
        scheduler.run_and_settle(scheduler.defer, lambda: scheduler.defer(seen.clear))
        (turn,) = turns
        turn()
        assert not seen

    asyncio.run(main())

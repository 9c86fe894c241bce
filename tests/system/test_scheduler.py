import asyncio

import pytest

from kbroker.system.clock import Clock
from kbroker.system.completion import Completion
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

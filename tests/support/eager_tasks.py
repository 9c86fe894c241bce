"""An eager task factory: Python's own from 3.12 on, and a stand-in before that."""

import asyncio
import types
from asyncio.tasks import _enter_task, _leave_task


def _stand_in(loop, work, **options):
    """Runs the work's first step at once, as its task. The task then takes over."""
    first_step = []

    @types.coroutine
    def go_on():
        awaited = first_step.pop()
        while True:
            try:
                try:
                    yield awaited
                except BaseException as error:  # noqa: BLE001 - the work gets it.
                    awaited = work.throw(error)
                else:
                    awaited = work.send(None)
            except StopIteration as end:
                return end.value

    async def rest():
        if not first_step:
            return await ended
        awaited = first_step[0]
        if awaited is not None:
            awaited._asyncio_future_blocking = True
        return await go_on()

    task, ended = asyncio.Task(rest(), loop=loop, **options), loop.create_future()
    if caller := asyncio.current_task():
        _leave_task(loop, caller)
    _enter_task(loop, task)
    try:
        first_step.append(awaited := work.send(None))
        if awaited is not None:
            awaited._asyncio_future_blocking = False  # Others may await it meanwhile.
    except StopIteration as end:
        ended.set_result(end.value)
    except Exception as error:  # noqa: BLE001 - the task raises it.
        ended.set_exception(error)
    finally:
        _leave_task(loop, task)
        if caller:
            _enter_task(loop, caller)
    return task


eager_task_factory = getattr(asyncio, "eager_task_factory", _stand_in)

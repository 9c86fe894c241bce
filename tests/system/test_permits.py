import asyncio

import pytest

from kbroker.system.steps import on_thread, paced
from kbroker.system.threads import ConcurrencyLimit, Threads

ONE = ConcurrencyLimit("test", 1)


@pytest.mark.parametrize("fails", [False, True])
def test_a_permit_is_held_only_while_its_result_is(fails):
    async def run():
        threads, seen = Threads(), []

        def job():
            if fails:
                raise ValueError
            return bytearray(10)

        def steps():
            try:
                result = yield from on_thread(job, ONE)
            except ValueError:
                result = None
            for _ in range(2):
                yield None
                seen.append(threads.permits_of(ONE).locked())
                result = None
            return result

        await paced(steps(), threads)
        await threads.close()
        return seen

    assert asyncio.run(run()) == [not fails, False]

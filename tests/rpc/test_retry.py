import asyncio
from itertools import islice

import pytest

from kbroker.rpc.errors import ClientError, DisconnectedError
from kbroker.rpc.retry import retry
from kbroker.system.backoff import ExponentialBackoff


def test_delays_double_up_to_the_maximum_and_reach_it_once():
    backoff = ExponentialBackoff(10, 50)
    delays = list(islice(backoff.delays_ms(), 5))
    assert delays == [10, 20, 40, 50, 50]
    assert [each for each in delays if backoff.reaches_max_after(each)] == [40]


@pytest.mark.parametrize(("kind", "last"), [(DisconnectedError, "3"), (ClientError, "1")])
def test_retries_end_with_the_delays_or_at_a_fatal_error(kind, last):
    numbers = iter("1234")

    async def attempt():
        raise kind(next(numbers))

    with pytest.raises(kind, match=last):
        asyncio.run(retry(attempt, [0, 0], lambda error: error.is_retriable))

"""Reads ahead on a thread for a consumer that is far behind, so the loop never waits for disk."""

import asyncio
from functools import partial

from kbroker.protocol.messages.fetch import FetchResponse
from kbroker.system.bulk import filter_in_steps
from kbroker.system.disk import FileRegion
from kbroker.system.scheduler import resolve
from kbroker.system.steps import Steps
from kbroker.system.threads import Threads

MAX_LOADS_AT_ONCE = 2  # The other threads are for syncs.
_MAX_LOAD_BYTES = 32 * 1024 * 1024
_FETCHES_AHEAD = 4
_SLACK_BYTES = 16 * 1024  # Finding where a fetch ends reads a little past it.


class ReadAhead:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._loads = 0

    def reply(
        self, response: FetchResponse, regions: list[FileRegion]
    ) -> Steps[FetchResponse | asyncio.Future[FetchResponse]]:
        """Delays the response while the bytes after `regions` are loaded into the page cache."""
        cold = yield from filter_in_steps(_is_cold, regions)
        if not cold or self._loads >= MAX_LOADS_AT_ONCE:
            return response
        future: asyncio.Future[FetchResponse] = asyncio.get_running_loop().create_future()

        def finish(_: object) -> None:
            self._loads -= 1
            resolve(future, response)

        self._loads += 1
        self._threads.submit(partial(_load, cold), finish)
        return future


def _is_cold(region: FileRegion) -> bool:
    return not region.file.is_cached(region.position + 2 * region.size + _SLACK_BYTES)


def _load(regions: list[FileRegion]) -> None:
    most_bytes = _MAX_LOAD_BYTES // len(regions)
    for each in regions:
        size = (1 + _FETCHES_AHEAD) * each.size + _SLACK_BYTES
        each.file.load(each.position, min(size, most_bytes))

"""Which records of a batch carry one of a share group's tags."""

import asyncio
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator

from kbroker.log.batch_bodies import open_batch
from kbroker.log.segment import Segment
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.record_scanner import HeaderWatch
from kbroker.protocol.records import TAG_HEADER
from kbroker.replication.local_reads import read_batch
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, begin
from kbroker.system.threads import Threads

_WORK_PER_RECORD = 8


class TagFilter:
    """Caches the last batch's result, since a batch may be acquired one record at a time."""

    def __init__(self, scheduler: Scheduler, threads: Threads, on_scanned: Callable[[], None]):
        """`on_scanned` is called when a scan that took several steps ends."""
        self.scanned_bytes = 0  # The total, after decompression.
        self._scheduler = scheduler
        self._threads = threads
        self._on_scanned = on_scanned
        self._last: tuple[BatchHeader, frozenset[bytes]] | None = None
        self._bounds = array("q")  # The start and the end of each run of tagged offsets.
        self._error: ApiError | None = None
        self._is_scanning = False

    def runs_from(
        self,
        offset: int,
        segment: Segment,
        position: int,
        header: BatchHeader,
        tags: frozenset[bytes],
    ) -> Iterator[range] | None:
        """None while a scan is under way. Raises `OSError`, or `ApiError` for a codec."""
        if self._last != (header, tags) and not self._is_scanning:
            steps = self._scan(header, read_batch(segment, position, header), tags)
            if rest := begin(steps, self._threads):
                self._is_scanning = True
                self._scheduler.spawn(rest).add_done_callback(self._finish)
        if self._is_scanning:
            return None
        if error := self._error:
            self._last = self._error = None
            raise error
        bounds = self._bounds
        places = range(bisect_right(bounds, offset) // 2 * 2, len(bounds), 2)
        return (range(max(offset, bounds[at]), bounds[at + 1]) for at in places)

    def _finish(self, scan: asyncio.Task[None]) -> None:
        if not scan.cancelled():
            self._is_scanning = False
            self._scheduler.run(self._on_scanned)

    def _scan(self, header: BatchHeader, batch: memoryview, tags: frozenset[bytes]) -> Steps[None]:
        bounds, self._error = array("q"), None
        try:
            scanner = yield from open_batch(header, batch)
            self.scanned_bytes += len(scanner.body)
            scanner.watch(watch := HeaderWatch((TAG_HEADER,), tags))
            while not scanner.is_done:
                while scanner.next_record():
                    scanner.spend(_WORK_PER_RECORD)
                    offset = header.base_offset + scanner.offset_delta
                    lowest = bounds[-1] if bounds else header.base_offset
                    if not (watch.found and lowest <= offset <= header.last_offset):
                        continue
                    if bounds and offset == lowest:
                        bounds[-1] += 1
                    else:
                        bounds.extend((offset, offset + 1))
                if not scanner.is_done:
                    yield None
        except ApiError as error:
            if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
                self._error = error
            # A malformed batch is offered whole, so that a member may reject it.
            bounds = array("q", (header.base_offset, header.last_offset + 1))
        self._last, self._bounds = (header, tags), bounds

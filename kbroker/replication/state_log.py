"""A coordinator's view of its partition: it replays and appends records, and awaits commits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from kbroker.log.cleanable_range import is_outgrown
from kbroker.protocol import varint
from kbroker.protocol.batch import TRANSACTIONAL, BatchHeader, plain_batch, read_header, seal
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import Record, read_records
from kbroker.replication.partition import Partition
from kbroker.system.clock import Clock
from kbroker.system.completion import Completion, DeferredCompletion
from kbroker.system.scheduler import Pacer, Scheduler, reject, resolve

T = TypeVar("T")

# A key and its value. None deletes the key.
Entry = tuple[bytes, bytes | None]

_ROLL_AT_ONCE_BYTES = 512 * 1024  # The cleaner closes smaller segments, at its own pace.


def encode_entry(entry: Entry) -> bytes:
    """Encodes the part of a record that does not depend on its place in a batch."""
    key, value = entry
    sized_value = b"\1" if value is None else varint.signed(len(value)) + value
    return b"".join((varint.signed(len(key)), key, sized_value, b"\0"))


class BatchDraft:
    """A batch that is built in steps, and then appended in one."""

    def __init__(self, encoded: Iterable[bytes] = ()) -> None:
        self.body = bytearray()
        self.record_count = 0
        for each in encoded:
            self.add(each)

    def add(self, encoded: bytes) -> None:
        """Takes what `encode_entry` returned."""
        start = b"\0\0" + varint.signed(self.record_count)  # No attributes, and the batch's time.
        self.body += varint.signed(len(start) + len(encoded)) + start + encoded
        self.record_count += 1


class StateLog:
    def __init__(self, partition: Partition, clock: Clock) -> None:
        self.partition = partition
        self.is_lost = False  # For good: this broker may lead the partition again later.
        self._clock = clock

    async def replay(self) -> AsyncIterator[tuple[BatchHeader, Record]]:
        """Yields every stored record, or raises `OSError`. The caller holds the log's
        maintenance lock, so that compaction replaces no segment meanwhile."""
        log, pacer = self.partition.log, Pacer()
        # Markers may be appended meanwhile, and start a segment.
        number = len(log.segments) - len(log.segments_from(log.start_offset))
        while number < len(log.segments) and not self.is_lost:
            for _, header, batch in log.segments[number].checked_batches(0):
                for record in read_records(batch):
                    yield header, record
                    if pacer.is_due:
                        await pacer.breathe()
                        if self.is_lost:
                            return
                await pacer.breathe()  # Compaction can leave batches without records.
                if self.is_lost:
                    return
            number += 1

    def check_replicas(self) -> None:
        """Applies the partition's minimum ISR check, before the coordinator changes its state."""
        try:
            self.partition.check_replicas()
        except ApiError as error:
            raise ApiError(Error.COORDINATOR_NOT_AVAILABLE, error.message) from None

    def append(self, entries: Sequence[Entry], producer: tuple[int, int] | None = None) -> None:
        """Stores all entries or none. A failure takes the partition offline, which is how the
        caller and every reply that waits learn of it."""
        self.append_draft(BatchDraft(map(encode_entry, entries)), producer)

    def append_draft(self, draft: BatchDraft, producer: tuple[int, int] | None = None) -> None:
        if self.is_lost:
            return
        now_ms, count = self._clock.now_ms(), draft.record_count
        if producer is None:
            batch = plain_batch(draft.body, count, now_ms)
        else:
            header = BatchHeader(
                attributes=TRANSACTIONAL,
                last_offset_delta=count - 1,
                base_timestamp=now_ms,
                max_timestamp=now_ms,
                producer_id=producer[0],
                producer_epoch=producer[1],
                base_sequence=0,
                record_count=count,
            )
            batch = seal(header, memoryview(draft.body))
        try:
            self.partition.append_unchecked(batch, read_header(batch))
        except ApiError:
            return
        if is_outgrown(self.partition.log, _ROLL_AT_ONCE_BYTES):
            self.partition.storage.roll()

    @property
    def is_committed(self) -> bool:
        partition = self.partition
        return not self.is_lost and partition.high_watermark == partition.log.end_offset

    def reply(self, response: T) -> T | asyncio.Future[T]:
        """Holds a response until all that it may reflect is committed."""
        return response if self.is_committed else reply_after_all([self], response)

    def reply_at_settle(self, response: T, scheduler: Scheduler) -> T | Completion[T]:
        """`reply`, for a frequent request: it is answered in the turn in which its sync ends."""
        if self.is_committed:
            return response
        pending: Completion[T] = DeferredCompletion(scheduler)
        _resolve_when_committed([self], pending.complete, pending.fail, response)
        return pending

    async def committed(self) -> None:
        """Waits for all that was written so far. Raises `ApiError` if that fails."""
        if pending := self.reply(None):
            await pending

    def reply_to(self, future: asyncio.Future[T], response: T) -> None:
        _resolve_when_committed([self], partial(resolve, future), partial(reject, future), response)


def reply_after_all(logs: Iterable[StateLog], response: T) -> T | asyncio.Future[T]:
    """`StateLog.reply`, for a response that draws on several shards."""
    behind = [log for log in dict.fromkeys(logs) if not log.is_committed]
    if not behind:
        return response
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    _resolve_when_committed(behind, partial(resolve, future), partial(reject, future), response)
    return future


def _resolve_when_committed(
    logs: list[StateLog],
    complete: Callable[[T], None],
    fail: Callable[[ApiError], None],
    response: T,
) -> None:
    remaining = len(logs)

    def settle(error: Error) -> None:
        nonlocal remaining
        remaining -= 1
        if error == Error.REQUEST_TIMED_OUT:
            fail(ApiError(Error.COORDINATOR_NOT_AVAILABLE))
        elif error:
            fail(ApiError(Error.NOT_COORDINATOR))
        elif not remaining:
            complete(response)

    for log in logs:
        if log.is_lost:
            settle(Error.NOT_LEADER_OR_FOLLOWER)
        else:
            log.partition.when_committed(log.partition.log.end_offset, settle)

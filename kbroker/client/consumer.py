"""The client library's consumer: assigned partitions, their positions, and decoded messages."""

import heapq
from collections import deque
from collections.abc import AsyncIterator, Iterator
from operator import attrgetter
from typing import NamedTuple

from kbroker.client import offsets
from kbroker.client.read_end import ReadEnd, gap_end
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.fetch import FetchedPartition
from kbroker.protocol.records import read_records
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.errors import ClientError
from kbroker.rpc.fetch import committed_batches, fetch
from kbroker.rpc.router import Offsets, TopicPartition

_PARTITION_BYTES = 1024 * 1024
_WAIT_MS = 500
_NO_END = 2**63


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class FetchedBatch(NamedTuple):
    key: TopicPartition
    header: BatchHeader
    data: memoryview
    wanted: range  # The batch may also have offsets before and behind these.

    def unreadable(self, error: ApiError) -> ClientError:
        place = f"{self.key[0]}-{self.key[1]} at offset {self.header.base_offset}"
        return ClientError(f"cannot read {place}: {error.message}")


class Consumer:
    """Reads from `positions` on, and up to `ends` if they are given. With `reads_on`, it reads past
    an end if compaction may have replaced a record with a later one."""

    def __init__(
        self,
        cluster: ClusterClient,
        positions: Offsets,
        ends: Offsets | None,
        *,
        committed: bool = True,
        reads_on: bool = True,
    ) -> None:
        self.positions = dict(positions)
        self.has_met_gap = False
        self.expired_offsets = 0  # Retention removed them before they were read.
        self._cluster = cluster
        self._has_ends = ends is not None
        self._ends = {k: ReadEnd(k, _NO_END if ends is None else ends[k]) for k in positions}
        self._reads_on = reads_on
        self._committed = committed

    @property
    def is_done(self) -> bool:
        return self._has_ends and not self._unfinished()

    async def poll(self) -> Iterator[Message]:
        """`positions` moves past each message as it is taken."""
        return (each for batch in await self.poll_batches() for each in self._messages(batch))

    async def poll_batches(self, partition_bytes: int = _PARTITION_BYTES) -> Iterator[FetchedBatch]:
        """`positions` moves past each batch when the next is asked for."""
        fetched = await fetch(
            self._cluster,
            self._unfinished(),
            committed=self._committed,
            wait_ms=_WAIT_MS,
            partition_bytes=partition_bytes,
        )
        return (batch for key in fetched for batch in self._batches(key, fetched[key]))

    async def __aiter__(self) -> AsyncIterator[Message]:
        while not self.is_done:
            for message in await self.poll():
                yield message

    def _unfinished(self) -> Offsets:
        return {key: at for key, at in self.positions.items() if at < self._ends[key].offset}

    def _batches(self, key: TopicPartition, fetched: FetchedPartition) -> Iterator[FetchedBatch]:
        positions, end = self.positions, self._ends[key]
        log_end = fetched.last_stable_offset if self._committed else fetched.high_watermark
        if fetched.records:
            positions[key] = positions.pop(key)  # To the back, so that no partition starves.
        self.expired_offsets += max(0, min(fetched.log_start_offset, end.offset) - positions[key])
        positions[key] = max(positions[key], fetched.log_start_offset)
        for header, batch in committed_batches(key, fetched):
            if positions[key] >= end.offset:
                return
            if gap_end(header, positions[key]):
                self.has_met_gap = True
                if self._reads_on:
                    end.note_gap(positions[key], log_end)
            if batch:
                yield FetchedBatch(key, header, batch, range(positions[key], end.offset))
            positions[key] = max(positions[key], min(header.last_offset + 1, end.offset))

    def _messages(self, batch: FetchedBatch) -> Iterator[Message]:
        try:
            records = list(read_records(batch.data))
        except ApiError as error:
            raise batch.unreadable(error) from None
        for each in records:
            if self.positions[batch.key] <= each.offset < batch.wanted.stop:
                self.positions[batch.key] = each.offset + 1
                headers = [(name.decode(errors="replace"), v) for name, v in each.headers]
                yield Message(*batch.key, each.offset, each.timestamp, *each[:2], headers)


async def last_messages(
    cluster: ClusterClient, ends: Offsets, count: int, *, committed: bool
) -> list[Message]:
    """The newest messages by timestamp, with each partition in offset order. If compaction makes
    it read past an end, it updates `ends`."""
    starts, newest = await offsets.starts(cluster, ends), deque[Message](maxlen=count)
    for key, end in ends.items():
        found: list[Message] = []
        span, has_met_gap = count, False
        while len(found) < count and end > starts[key]:
            # Markers, aborts and compaction leave offsets without a record.
            first, span = max(starts[key], end - span), 2 * span
            earlier = deque[Message](maxlen=count - len(found))
            reader = Consumer(
                cluster, {key: first}, {key: end}, committed=committed, reads_on=False
            )
            async for message in reader:
                earlier.append(message)
            found, end = [*earlier, *found], first
            has_met_gap |= reader.has_met_gap
        if has_met_gap:  # Compaction may have replaced the newest with records past the end.
            reader = Consumer(cluster, {key: end}, ends, committed=committed)
            latest = deque[Message](maxlen=count)
            async for message in reader:
                latest.append(message)
            found, ends[key] = list(latest), reader.positions[key]
        newest = deque(heapq.merge(newest, found, key=attrgetter("timestamp_ms")), count)
    return list(newest)

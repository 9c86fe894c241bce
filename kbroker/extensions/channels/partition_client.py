"""Reads and appends to the channels topic at its leader. Failures raise `ClientError`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kbroker.config.value_types import LONG_MAX
from kbroker.controller.image import MetadataImage
from kbroker.extensions.channels.events import HEADER_NAMES
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.log.batch_bodies import open_batch
from kbroker.protocol.batch import BatchHeader, read_header
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.fetch import FetchedPartition, FetchPartition
from kbroker.protocol.messages.produce import ACKS_ALL, ProducedPartition
from kbroker.protocol.record_scanner import HeaderWatch
from kbroker.protocol.records import EncodedHeaders, Record, current_record, scanner_of
from kbroker.replication.fetch_pass import FetchLimits, read_one
from kbroker.replication.partition import Partition
from kbroker.replication.pending_append import Writer, validate_in_steps
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.errors import BrokerError, ClientError, check_at_leader
from kbroker.rpc.fetch import committed_batches, fetch_request
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.list_offsets import list_offsets_request
from kbroker.rpc.router import INTERNAL_TIMEOUT_MS, IndexesByTopic, TopicPartition
from kbroker.system.clock import Clock
from kbroker.system.scheduler import Pacer, resolve
from kbroker.system.steps import Steps, paced
from kbroker.system.threads import Threads

_FETCH_BYTES = 1024 * 1024
_PARTITION = {CHANNELS_TOPIC: [0]}
_LIMITS = FetchLimits(1, _FETCH_BYTES, read_committed=True)

# The bytes are None for a marker, and for an aborted batch.
Batch = tuple[BatchHeader, memoryview | None]


class BelowLogStartError(ClientError):
    """Retention or a purge has passed the reader."""


class DivergedError(ClientError):
    """The log was truncated below what the reader has read (KIP-320)."""


@dataclass(eq=False)
class ChannelPartitionClient:
    """A `LeaderRouter` that routes by topic id, so it never reaches a re-created topic."""

    timeout_ms = INTERNAL_TIMEOUT_MS

    topic_id: bytes
    _image: MetadataImage
    _replicas: ReplicaManager
    _brokers: InternalClient
    _clock: Clock

    async def call(self, request: object) -> Any:
        return await self._brokers.call(request)

    async def ask_leaders(
        self, partitions: Iterable[TopicPartition], request_for: Callable[[IndexesByTopic], object]
    ) -> list[Any]:
        return [await self._ask(request_for(_PARTITION))]

    async def _ask(self, request: object) -> Any:
        state = self._image.state_of(self.topic_id, 0)
        return await self._brokers.ask(state.leader if state else -1, request)

    @property
    def threads(self) -> Threads:
        return self._replicas.threads

    def _led_here(self) -> Partition | None:
        """Using the local partition instead of a request halves a publication's latency."""
        partitions = self._replicas.of_topic(self.topic_id)
        return partitions[0] if partitions and not partitions[0].error else None

    async def append_if_leader(self, batch: memoryview) -> ProducedPartition | None:
        """Returns once the batch is committed or rejected, or None if another broker leads."""
        if (partition := self._led_here()) is None:
            return None
        now_ms = self._clock.now_ms()
        try:
            steps = validate_in_steps(partition, batch, header := read_header(batch), now_ms)
            pending = await paced(partition.reading(steps), self.threads)
            base_offset, _ = self._replicas.append(partition, pending, Writer(ACKS_ALL))
        except ApiError as error:
            return ProducedPartition(0, error.code, error_message=error.message)
        committed: asyncio.Future[Error] = asyncio.get_running_loop().create_future()
        partition.when_committed(base_offset + header.record_count, partial(resolve, committed))
        return ProducedPartition(0, await committed)

    async def offset(self, which: int) -> int:
        reply = await self._ask(list_offsets_request(_PARTITION, which, True, self.timeout_ms))
        (found,) = reply.topics[0].partitions
        check_at_leader(found.error_code, f"read {CHANNELS_TOPIC}")
        return int(found.offset)

    async def fetch(self, offset: int, wait_ms: int = 0, last_epoch: int = -1) -> Iterator[Batch]:
        wanted = FetchPartition(0, -1, offset, last_epoch, partition_max_bytes=_FETCH_BYTES)
        if partition := self._led_here():
            found = await self._read_here(partition, wanted, may_wait=wait_ms > 0)
        else:
            reply = await self._ask(fetch_request({CHANNELS_TOPIC: [wanted]}, True, wait_ms))
            check_at_leader(reply.error_code, f"read {CHANNELS_TOPIC}")
            if not reply.responses:  # A quota applies if the leader does not know this broker yet.
                raise BrokerError(Error.THROTTLING_QUOTA_EXCEEDED, f"read {CHANNELS_TOPIC}")
            (found,) = reply.responses[0].partitions
        if found.error_code == Error.OFFSET_OUT_OF_RANGE:
            raise BelowLogStartError(f"{CHANNELS_TOPIC} no longer has offset {offset}")
        check_at_leader(found.error_code, f"read {CHANNELS_TOPIC}")
        if found.diverging_epoch.end_offset >= 0:
            raise DivergedError(f"{CHANNELS_TOPIC} has lost records before offset {offset}")
        return committed_batches((CHANNELS_TOPIC, 0), found)

    async def _read_here(
        self, partition: Partition, wanted: FetchPartition, *, may_wait: bool
    ) -> FetchedPartition:
        is_in_step = wanted.last_fetched_epoch in (-1, partition.leader_epoch)
        if may_wait and is_in_step and wanted.fetch_offset == partition.last_stable_offset:
            await _change_of(partition)
        else:
            await asyncio.sleep(0)
        read = read_one(self._replicas, self.topic_id, wanted, _FETCH_BYTES, True, _LIMITS)
        try:
            if read.batches:
                read.entry.records = read.batches.read()
                partition.traffic.bytes_out += read.batches.size
        except OSError as error:
            read.entry = replace(read.entry, error_code=partition.storage.fail_read(error).code)
        if may_wait and not (read.batches or read.is_urgent):
            await _change_of(partition)
        return read.entry

    async def records_holding(self, part: bytes, start: int, end: int) -> AsyncIterator[Record]:
        """Yields at least those records in the offset range whose bytes contain `part`."""
        pacer = Pacer()
        while (first := start) < end:
            for header, batch in await self.fetch(start):
                if header.base_offset >= end:
                    return
                await pacer.breathe()
                records = await paced(records_of(header, batch, part), self.threads, pacer)
                for record in records or ():
                    if record and start <= record.offset < end:
                        yield record
                    await pacer.breathe()
                start = header.last_offset + 1
                await pacer.breathe()
            if start == first:
                raise BrokerError(Error.OFFSET_NOT_AVAILABLE, f"read {CHANNELS_TOPIC}")


async def _change_of(partition: Partition) -> None:
    changed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    partition.watchers[watcher := partial(resolve, changed, None)] = None
    try:
        await changed
    finally:
        partition.watchers.pop(watcher, None)


def records_of(
    header: BatchHeader, batch: memoryview | None, part: bytes = b""
) -> Steps[Iterator[Record | None] | None]:
    """None if the batch is malformed, or is seen not to hold `part`. The records are made one at
    a time, and a None among them allows a pause."""
    if batch is None:
        return None
    try:
        scanner = yield from open_batch(header, batch)
        if len(scanner.body) <= _FETCH_BYTES and part not in scanner.body:
            return None
        while not scanner.seek_fault(False, -LONG_MAX - 1, LONG_MAX, LONG_MAX):
            if scanner.is_done:
                return _records(header, scanner.body) if scanner.scanned else None
            yield None
    except ApiError as error:
        if error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:  # Other nodes may count them.
            raise ClientError(error.message) from None
    return None


def _records(header: BatchHeader, body: bytes) -> Iterator[Record | None]:
    scanner = scanner_of(header, body)
    scanner.watch(watch := HeaderWatch(HEADER_NAMES))
    while not scanner.is_done:
        while scanner.next_record():
            record = current_record(scanner, header)
            is_long = isinstance(record.headers, EncodedHeaders)
            yield record._replace(headers=list(watch.found.items())) if is_long else record
        yield None

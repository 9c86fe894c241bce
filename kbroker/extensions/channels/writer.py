"""Publishes this node's channel events once and in order, through an idempotent producer."""

import asyncio
from collections import deque
from typing import NamedTuple

from kbroker.extensions.channels.events import Event, encode
from kbroker.extensions.channels.partition_client import ChannelPartitionClient
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.state import ChannelPosition
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.produce import ProducedPartition
from kbroker.protocol.records import Record, max_size_of
from kbroker.rpc.errors import BrokerError, ClientError, check_at_leader
from kbroker.rpc.producer import NO_PRODUCER_ID, Producer
from kbroker.system.clock import Clock
from kbroker.system.scheduler import reject

PATIENCE_S = 10  # Enough for a failover.
RETRY_S = 0.05
MAX_QUEUED_BYTES = 32 * 1024 * 1024
_BATCH_BYTES = 128 * 1024

Receipt = asyncio.Future[ChannelPosition | None]


class ChannelsUnavailableError(ClientError):
    is_retriable = True


class _Queued(NamedTuple):
    record: Record
    size: int
    receipt: Receipt


class _ChannelProducer(Producer):
    def __init__(self, partition: ChannelPartitionClient) -> None:
        super().__init__(partition)
        self._partition = partition

    async def _produce(self, topic: str, batches: dict[int, memoryview]) -> list[ProducedPartition]:
        outcome = await self._partition.append_if_leader(batches[0])
        return [outcome] if outcome else await super()._produce(topic, batches)


class ChannelWriter:
    def __init__(self, source: ChannelPartitionClient, clock: Clock) -> None:
        self._clock = clock
        self._producer = _ChannelProducer(source)
        self._queue: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._woken = asyncio.Event()
        self._sent: dict[tuple[int, int], list[Receipt]] = {}  # By producer and sequence.
        self._problem = ""

    async def write(self, *events: Event) -> ChannelPosition | None:
        """Returns the last event's position, once this node's reader has applied the events."""
        receipts: list[Receipt] = []
        try:
            receipts.extend(map(self._enqueue, events))
            async with asyncio.timeout(PATIENCE_S):
                return [await each for each in receipts][-1]
        except TimeoutError:
            cause = self._problem or "an open transaction may hold its readers back"
            raise ChannelsUnavailableError(
                f"{CHANNELS_TOPIC} has not confirmed it in time, and may yet store it: {cause}"
            ) from None
        finally:
            for each in receipts:
                if not (each.cancel() or each.cancelled()):
                    each.exception()  # Retrieved, so that asyncio does not report it.

    def take_receipts(self, header: BatchHeader) -> list[Receipt]:
        """One receipt for each of the batch's records, if this writer sent the batch."""
        return self._sent.pop((header.producer_id, header.base_sequence), [])

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            while batch := self._next_batch():
                await self._store(batch)

    def _enqueue(self, event: Event) -> Receipt:
        if self._queued_bytes > MAX_QUEUED_BYTES:
            raise ChannelsUnavailableError(f"{CHANNELS_TOPIC} takes writes too slowly; try again")
        record = encode(event, self._clock.now_ms())
        queued = _Queued(record, max_size_of(record), asyncio.get_running_loop().create_future())
        self._queue.append(queued)
        self._queued_bytes += queued.size
        self._woken.set()
        return queued.receipt

    def _next_batch(self) -> list[_Queued]:
        batch, size, queue = list[_Queued](), 0, self._queue
        while queue and not (batch and size + queue[0].size > _BATCH_BYTES):
            self._queued_bytes -= (queued := queue.popleft()).size
            if not queued.receipt.done():
                batch.append(queued)
                size += queued.size
        return batch

    async def _store(self, batch: list[_Queued]) -> None:
        receipts = [each.receipt for each in batch]
        while self._sent and _are_done(self._sent[oldest := next(iter(self._sent))]):
            del self._sent[oldest]
        while not _are_done(receipts):
            try:
                await self._attempt([each.record for each in batch], receipts)
            except ClientError as error:
                self._problem = str(error)
                if error.is_retriable:
                    await asyncio.sleep(RETRY_S)
                    continue
                if _is_too_large(error) and (half := len(batch) // 2):
                    await self._store(batch[:half])
                    await self._store(batch[half:])
                    return
                for each in receipts:
                    reject(each, error)
                if _is_too_large(error):
                    return
            else:
                self._problem = ""
                return
        self._producer.id = NO_PRODUCER_ID  # The batch may or may not have used its sequence.

    async def _attempt(self, records: list[Record], receipts: list[Receipt]) -> None:
        producer = self._producer
        if producer.id == NO_PRODUCER_ID:
            await producer.init_producer_id()
        self._sent[producer.id, producer.next_sequence(CHANNELS_TOPIC, 0)] = receipts
        (outcome,) = await producer.send(CHANNELS_TOPIC, {0: records})
        if outcome.error_code == Error.OUT_OF_ORDER_SEQUENCE_NUMBER:
            producer.id = NO_PRODUCER_ID
            raise ChannelsUnavailableError(f"{CHANNELS_TOPIC} has lost this node's earlier writes")
        check_at_leader(outcome.error_code, f"write to {CHANNELS_TOPIC}", outcome.error_message)


def _are_done(receipts: list[Receipt]) -> bool:
    return all(each.done() for each in receipts)


def _is_too_large(error: ClientError) -> bool:
    return isinstance(error, BrokerError) and error.code in (
        Error.MESSAGE_TOO_LARGE,
        Error.RECORD_LIST_TOO_LARGE,
    )

"""The transactional producer of one delay partition. Its id fences earlier leaders."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import zip_longest
from typing import Any

from kbroker.controller.image import OFFSETS_TOPIC, TRANSACTIONS_TOPIC, TopicImage
from kbroker.extensions.delays.progress import DelayProgress
from kbroker.extensions.parts import Delivery
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.protocol.resources import DELAY_PREFIX
from kbroker.replication.partition import Partition
from kbroker.rpc.errors import BrokerError, check
from kbroker.rpc.producer import in_batches
from kbroker.rpc.timeouts import INTERNAL_TIMEOUT_MS

_TRANSACTION_TIMEOUT_MS = 30_000
_BUSY = Error.CONCURRENT_TRANSACTIONS, Error.UNSTABLE_OFFSET_COMMIT
_BUSY_PAUSES_S = 0.002, 0.005, 0.02, 0.05, 0.1


class DelayProducer:
    """After a `ClientError`, it must `begin` again."""

    def __init__(self, partition: Partition, parts: Delivery) -> None:
        self._partition = partition
        self._brokers = parts.brokers
        self._timeout_ms = min(_TRANSACTION_TIMEOUT_MS, parts.config.max_transaction_timeout_ms)
        self._group_id = DELAY_PREFIX + partition.topic
        self._id = f"{self._group_id}-{partition.index}"
        self._producer = -1, -1

    async def begin(self) -> tuple[DelayProgress, int]:
        """Ends any open transaction. Returns the progress, and the leader epoch that it is of."""
        reply = await _patiently(self._fence)
        self._producer = reply.producer_id, reply.producer_epoch
        stored = await _patiently(self._read_progress)
        progress = DelayProgress.parse(stored.committed_offset, stored.metadata or "")
        return progress, stored.committed_leader_epoch

    async def deliver(
        self,
        target: TopicImage,
        shares: Mapping[int, list[Record]],
        max_bytes: int,
        progress: DelayProgress,
        leader_epoch: int,
    ) -> None:
        """The records, by their partitions, and the progress are committed together."""
        writing = self._write(target, shares, max_bytes)
        await _all([writing, _patiently(partial(self._note, progress, leader_epoch))])
        reply = await _patiently(self._commit)
        self._producer = reply.producer_id, reply.producer_epoch

    async def _fence(self) -> Any:
        request = InitProducerIdRequest(self._id, self._timeout_ms)
        reply = await self._brokers.ask_coordinator(TRANSACTIONS_TOPIC, self._id, request)
        check(reply.error_code, "begin a transaction")
        return reply

    async def _read_progress(self) -> Any:
        topic = OffsetFetchTopic(self._partition.topic, partition_indexes=[self._partition.index])
        request = OffsetFetchRequest(self._group_id, [topic], require_stable=True)
        reply = await self._brokers.ask_coordinator(OFFSETS_TOPIC, self._group_id, request)
        check(reply.error_code, "read the progress")
        (stored,) = reply.topics[0].partitions
        check(stored.error_code, "read the progress")
        return stored

    async def _write(
        self, target: TopicImage, shares: Mapping[int, list[Record]], max_bytes: int
    ) -> None:
        batches = [self._batches(index, records, max_bytes) for index, records in shares.items()]
        for wave in zip_longest(*batches):
            by_leader = defaultdict[int, list[ProducePartition]](list)
            for data in filter(None, wave):
                by_leader[target.partitions[data.index].leader].append(data)
            sends = (partial(self._send, target, *each) for each in by_leader.items())
            await _all(list(map(_patiently, sends)))

    def _batches(self, index: int, records: list[Record], max_bytes: int) -> list[ProducePartition]:
        batches, sequence = [], 0  # Each transaction has an epoch of its own.
        for some in in_batches(records, max_bytes):
            batch = build_batch(
                some,
                attributes=TRANSACTIONAL,
                producer_id=self._producer[0],
                producer_epoch=self._producer[1],
                base_sequence=sequence,
            )
            batches.append(ProducePartition(index, batch))
            sequence += len(some)
        return batches

    async def _send(self, target: TopicImage, leader: int, data: list[ProducePartition]) -> None:
        topic = ProduceTopic(target.name, target.id, data)
        reply = await self._brokers.ask(
            leader, ProduceRequest(self._id, ACKS_ALL, INTERNAL_TIMEOUT_MS, [topic])
        )
        for each in reply.responses[0].partition_responses:
            check(each.error_code, f"write to {target.name}-{each.index}", each.error_message)

    async def _note(self, progress: DelayProgress, leader_epoch: int) -> None:
        source = self._partition
        offset = TxnCommitPartition(source.index, progress.floor, leader_epoch, progress.metadata)
        topics = [TxnCommitTopic(source.topic, source.log.topic_id, [offset])]
        request = TxnOffsetCommitRequest(self._id, self._group_id, *self._producer, topics=topics)
        reply = await self._brokers.ask_coordinator(OFFSETS_TOPIC, self._group_id, request)
        check(reply.topics[0].partitions[0].error_code, "store the progress")

    async def _commit(self) -> Any:
        request = EndTxnRequest(self._id, *self._producer, committed=True)
        reply = await self._brokers.ask_coordinator(TRANSACTIONS_TOPIC, self._id, request)
        check(reply.error_code, "commit a delivery")
        return reply


async def _patiently(attempt: Callable[[], Awaitable[Any]]) -> Any:
    """The last transaction's markers may still be on their way."""
    for pause_s in _BUSY_PAUSES_S:
        try:
            return await attempt()
        except BrokerError as refusal:
            if refusal.code not in _BUSY:
                raise
        await asyncio.sleep(pause_s)
    return await attempt()


async def _all(calls: list[Awaitable[object]]) -> None:
    """None is left running when one fails."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome

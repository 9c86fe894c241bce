"""Delivers a delay partition's due records exactly once, in transactions whose id fences the
partition's earlier leaders."""

from collections.abc import Mapping
from typing import Any

from kbroker.client.delay_topics import DELAY_PREFIX
from kbroker.controller.image import OFFSETS_TOPIC, TopicImage
from kbroker.extensions.delays.progress import DelayProgress
from kbroker.protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchTopic
from kbroker.protocol.messages.txn_offset_commit import TxnCommitPartition, TxnCommitTopic
from kbroker.protocol.records import Record
from kbroker.replication.partition import Partition
from kbroker.rpc.errors import check
from kbroker.rpc.internal_client import InternalClient
from kbroker.rpc.retry import gather_all
from kbroker.rpc.transactional_producer import TransactionalProducer, retry_while_busy

_TRANSACTION_TIMEOUT_MS = 30_000


class DelayProducer:
    """After a `ClientError`, call `begin` again."""

    def __init__(self, partition: Partition, brokers: InternalClient, max_timeout_ms: int) -> None:
        self._partition = partition
        self._brokers = brokers
        self._timeout_ms = min(_TRANSACTION_TIMEOUT_MS, max_timeout_ms)
        self._group_id = DELAY_PREFIX + partition.topic
        self._producer = TransactionalProducer(self._brokers, f"{self._group_id}-{partition.index}")

    async def begin(self) -> tuple[DelayProgress, int]:
        """Ends any open transaction. Returns the stored progress and its leader epoch."""
        await self._producer.init_transactions(self._timeout_ms)
        stored = await retry_while_busy(self._fetch_progress)
        progress = DelayProgress.parse(stored.committed_offset, stored.metadata or "")
        return progress, stored.committed_leader_epoch

    async def deliver(
        self,
        target: TopicImage,
        by_partition: Mapping[int, list[Record]],
        max_bytes: int,
        progress: DelayProgress,
        leader_epoch: int,
    ) -> None:
        """Commits the records and the progress in one transaction."""
        source, producer = self._partition, self._producer
        offset = TxnCommitPartition(source.index, progress.floor, leader_epoch, progress.metadata)
        offsets = TxnCommitTopic(source.topic, source.log.topic_id, [offset])
        writing = producer.send_all(target.name, by_partition, max_bytes)
        committing = producer.send_offsets(self._group_id, offsets, "store the progress")
        await gather_all([writing, committing])
        await producer.commit_transaction("commit a delivery")

    async def _fetch_progress(self) -> Any:
        topic = OffsetFetchTopic(self._partition.topic, partition_indexes=[self._partition.index])
        request = OffsetFetchRequest(self._group_id, [topic], require_stable=True)
        reply = await self._brokers.ask_coordinator(OFFSETS_TOPIC, self._group_id, request)
        check(reply.error_code, "read the progress")
        (stored,) = reply.topics[0].partitions
        check(stored.error_code, "read the progress")
        return stored

"""A transaction coordinator shard: the ids of one partition of `__transaction_state`."""

import asyncio
import logging
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import partial

from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.protocol.messages.common import by_topic
from kbroker.protocol.records import Record
from kbroker.replication.coordinator_runtime import CoordinatorShard
from kbroker.replication.partition import Partition
from kbroker.system.backoff import ExponentialBackoff
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps
from kbroker.transactions import transitions
from kbroker.transactions.marker_writer import MarkerSender
from kbroker.transactions.metadata import (
    ProducerIdAndEpoch,
    TopicPartition,
    TransactionMetadata,
    TransactionState,
)
from kbroker.transactions.records import from_entry, to_entry

logger = logging.getLogger(__name__)

_BACKOFF = ExponentialBackoff(10, 500)


class TransactionShard(CoordinatorShard):
    def __init__(self, partition: Partition, markers: MarkerSender, scheduler: Scheduler) -> None:
        super().__init__(partition, scheduler)
        self.transactions: dict[str, TransactionMetadata] = {}
        self._markers = markers
        self._loaded_end_offset = partition.log.end_offset  # It may not be committed yet.
        self._end_offsets: dict[str, int] = {}  # Of each id's last record since the load.
        # For each prepared transaction, until its markers have been sent once.
        self._first_attempts: dict[str, asyncio.Future[None]] = {}

    def load_record(self, header: BatchHeader, record: Record) -> None:
        self._replay(*from_entry(record.key or b"", record.value))

    def on_loaded(self) -> Steps[None]:
        for transactional_id in list(self.transactions):
            self._schedule_next_step(transactional_id)
            yield None

    def store(self, transactional_id: str, txn: TransactionMetadata | None) -> None:
        if txn is not self.transactions.get(transactional_id):
            self.log.append([to_entry(transactional_id, txn)])
            self._end_offsets[transactional_id] = self.log.partition.log.end_offset
            try:
                self._replay(transactional_id, txn)
                self._schedule_next_step(transactional_id)
            except Exception as error:
                self.scheduler.fail(error)  # Memory now differs from the log.
                raise

    def is_committed(self, transactional_id: str) -> bool:
        """Whether the id's state would survive a crash."""
        end_offset = self._end_offsets.get(transactional_id, self._loaded_end_offset)
        return not self.log.is_lost and end_offset <= self.log.partition.high_watermark

    async def settled(self, transactional_id: str) -> None:
        """Waits until the id's state is committed and, if prepared, its markers were sent once. The
        producer's next request is then not refused with CONCURRENT_TRANSACTIONS."""
        if not self.is_committed(transactional_id):
            await self.log.committed()
        if attempt := self._first_attempts.get(transactional_id):
            await asyncio.shield(attempt)

    def add_partitions(
        self, transactional_id: str, producer: ProducerIdAndEpoch, partitions: Set[TopicPartition]
    ) -> None:
        self.log.check_replicas()
        old = self.transactions.get(transactional_id)
        new = transitions.add_partitions(old, producer, partitions, self.now_ms())
        self.store(transactional_id, new)

    def verify(
        self, transactional_id: str, producer: ProducerIdAndEpoch, key: TopicPartition
    ) -> None:
        txn = transitions.writable(self.transactions.get(transactional_id), producer)
        if key not in txn.partitions:
            message = "The partition was not added to the transaction."
            raise ApiError(Error.TRANSACTION_ABORTABLE, message)

    def _replay(self, transactional_id: str, txn: TransactionMetadata | None) -> None:
        if txn:
            self.transactions[transactional_id] = txn
        else:
            self.transactions.pop(transactional_id, None)
            self._end_offsets.pop(transactional_id, None)

    def _schedule_next_step(self, transactional_id: str) -> None:
        txn = self.transactions.get(transactional_id)
        if txn and txn.status is TransactionState.ONGOING:
            left_ms = min(txn.timeout_ms, txn.started_ms + txn.timeout_ms - self.now_ms())
            self.set_timer(transactional_id, left_ms, partial(self._time_out, transactional_id))
            return
        self.cancel_timer(transactional_id)
        if txn and txn.status.is_prepared:
            self._first_attempts[transactional_id] = asyncio.get_running_loop().create_future()
            self.scheduler.spawn(self._complete(transactional_id, txn))

    def _time_out(self, transactional_id: str) -> None:
        logger.info("transaction %r timed out, and is aborted", transactional_id)
        txn = self.transactions[transactional_id]
        self.store(transactional_id, transitions.fence(txn, self.now_ms()))

    async def _complete(self, transactional_id: str, txn: TransactionMetadata) -> None:
        """While a partition is offline the transaction stays prepared, and this or the next
        coordinator retries the marker. Without the marker, committed records would be aborted."""
        pending: Iterable[TopicPartition] = [
            (each.topic, index) for each in by_topic(txn.partitions) for index in each.partitions
        ]
        backoff_ms = _BACKOFF.initial_ms
        while not self.log.is_lost:
            with suppress(ApiError):
                # No marker may exist for a decision that could be lost.
                if not self.is_committed(transactional_id):
                    await self.log.committed()
                is_commit = txn.status is TransactionState.PREPARE_COMMIT
                marker = EndTransactionMarker(*txn.producer, is_commit, self._coordinator_epoch())
                if not (pending := await self._markers.send(marker, pending, self.now_ms())):
                    self.store(transactional_id, transitions.complete(txn, self.now_ms()))
                    break
                if _BACKOFF.reaches_max_after(backoff_ms):
                    missed = {key: code.name for key, code in pending.items()}
                    logger.warning("transaction %r waits for %s", transactional_id, missed)
            self._end_first_attempt(transactional_id)
            await self.scheduler.sleep(backoff_ms)
            backoff_ms = _BACKOFF.after(backoff_ms)
        self._end_first_attempt(transactional_id)

    def _coordinator_epoch(self) -> int:
        """Once the partition is lost, its leader epoch belongs to the next coordinator."""
        if self.log.is_lost:
            raise ApiError(Error.NOT_COORDINATOR)
        return self.log.partition.leader_epoch

    def _end_first_attempt(self, transactional_id: str) -> None:
        if attempt := self._first_attempts.pop(transactional_id, None):
            attempt.set_result(None)

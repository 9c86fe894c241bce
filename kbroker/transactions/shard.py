"""The transactional ids of one partition of `__transaction_state`."""

import asyncio
import logging
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import partial

from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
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
        self._loaded_below = partition.log.end_offset  # A new leader's tail is not committed yet.
        self._stored_below: dict[str, int] = {}  # The end of each id's last record since then.
        # For each decided transaction, until its markers have been tried once.
        self._first_attempts: dict[str, asyncio.Future[None]] = {}

    def load_record(self, header: BatchHeader, record: Record) -> None:
        self._replay(*from_entry(record.key or b"", record.value))

    def on_loaded(self) -> Steps[None]:
        for transactional_id in list(self.transactions):
            self._act_on(transactional_id)
            yield None

    def store(self, transactional_id: str, txn: TransactionMetadata | None) -> None:
        if txn is not self.transactions.get(transactional_id):
            self.log.append([to_entry(transactional_id, txn)])
            self._stored_below[transactional_id] = self.log.partition.log.end_offset
            self._replay(transactional_id, txn)
            self._act_on(transactional_id)

    def is_committed(self, transactional_id: str) -> bool:
        """Whether the id's state would survive a crash."""
        stored_below = self._stored_below.get(transactional_id, self._loaded_below)
        return not self.log.is_lost and stored_below <= self.log.partition.high_watermark

    async def settled(self, transactional_id: str) -> None:
        """Waits until the id's state is committed and, if decided, was sent to its partitions. A
        producer's next request then never finds its last transaction in the way."""
        if not self.is_committed(transactional_id):
            await self.log.committed()
        if attempt := self._first_attempts.get(transactional_id):
            await asyncio.shield(attempt)

    def add_partitions(
        self, transactional_id: str, producer: ProducerIdAndEpoch, partitions: Set[TopicPartition]
    ) -> None:
        self.log.check_replicas()
        txn = self.transactions.get(transactional_id)
        self.store(
            transactional_id, transitions.add_partitions(txn, producer, partitions, self.now_ms())
        )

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
            self._stored_below.pop(transactional_id, None)

    def _act_on(self, transactional_id: str) -> None:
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
        """While a partition is offline the transaction stays decided, and its marker is tried
        again, here or by the next coordinator. Without it, committed records would be aborted."""
        owed: Iterable[TopicPartition] = txn.partitions
        pause_ms = _BACKOFF.initial_ms
        while not self.log.is_lost:
            with suppress(ApiError):
                # No marker may exist for a decision that could be lost.
                if not self.is_committed(transactional_id):
                    await self.log.committed()
                is_commit = txn.status is TransactionState.PREPARE_COMMIT
                marker = EndTransactionMarker(*txn.producer, is_commit, self._coordinator_epoch())
                if not (owed := await self._markers.send(marker, owed, self.now_ms())):
                    self.store(transactional_id, transitions.complete(txn, self.now_ms()))
                    break
                if _BACKOFF.reaches_max_after(pause_ms):
                    missed = {key: code.name for key, code in owed.items()}
                    logger.warning("transaction %r waits for %s", transactional_id, missed)
            self._end_first_attempt(transactional_id)
            await self.scheduler.sleep(pause_ms)
            pause_ms = _BACKOFF.after(pause_ms)
        self._end_first_attempt(transactional_id)

    def _coordinator_epoch(self) -> int:
        """Once the partition is lost, its epoch is that of the next coordinator."""
        if self.log.is_lost:
            raise ApiError(Error.NOT_COORDINATOR)
        return self.log.partition.leader_epoch

    def _end_first_attempt(self, transactional_id: str) -> None:
        if attempt := self._first_attempts.pop(transactional_id, None):
            attempt.set_result(None)

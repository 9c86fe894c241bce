"""The transaction coordinator: it routes each request to the shard of its transactional id."""

from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from functools import partial

from kbroker.config.broker import BrokerConfig
from kbroker.controller.image import TRANSACTIONS_TOPIC, MetadataImage, TopicImage
from kbroker.controller.producer_ids import ProducerIdManager
from kbroker.protocol.errors import ApiError, Error
from kbroker.replication.coordinator_runtime import CoordinatorRuntime
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.rpc.errors import DisconnectedError
from kbroker.system.scheduler import Pacer, Scheduler
from kbroker.transactions import transitions
from kbroker.transactions.marker_writer import AskPeer, MarkerSender
from kbroker.transactions.metadata import ProducerIdAndEpoch, TopicPartition, TransactionMetadata
from kbroker.transactions.orphans import abort_orphans, catch_up_epochs
from kbroker.transactions.shard import TransactionShard
from kbroker.transactions.verification import (
    COORDINATOR_IS_BUSY,
    NO_VERDICTS,
    PendingVerdicts,
    Verdicts,
    ask_coordinator,
    refuse,
)

_RECONCILE_RETRY_MS = 500

# Takes the old metadata, a new producer id if one was asked for, and the time.
_Transition = Callable[[TransactionMetadata | None, int | None, int], TransactionMetadata]


class TransactionCoordinator:
    def __init__(
        self,
        image: MetadataImage,
        replicas: ReplicaManager,
        producer_ids: ProducerIdManager,
        ask_peer: AskPeer | None,
        config: BrokerConfig,
        scheduler: Scheduler,
    ) -> None:
        """Without `ask_peer`, this is the only broker."""
        self._is_standalone, self._ask_peer = ask_peer is None, ask_peer or _no_peer
        markers = MarkerSender(image, replicas, config.node_id, self._ask_peer)
        self.shards = CoordinatorRuntime(
            TRANSACTIONS_TOPIC, replicas, lambda each: TransactionShard(each, markers, scheduler)
        )
        self._image = image
        self._replicas = replicas
        self.producer_ids = producer_ids
        self._config = config
        self._scheduler = scheduler
        self._unreconciled: dict[Partition, None] = {}

    async def start(self) -> None:
        """A standalone broker also completes the transactions that were prepared before a crash."""
        await self.shards.start()
        if self._is_standalone:
            await self._complete_prepared()
            catch_up_epochs(self.shards.serving, self._replicas)
            await self._complete_prepared()
            self._abort_orphans()
        self._scheduler.every(self._config.transactional_id_check_interval_ms, self._expire)

    async def on_topics_changed(self, topics: list[TopicImage]) -> None:
        if self._is_standalone and any(topic.name == TRANSACTIONS_TOPIC for topic in topics):
            self._abort_orphans()

    def on_reopened(self, partition: Partition) -> None:
        """Repeats `start`'s checks for a log that was offline, or for all logs if a shard's was."""
        if not self._is_standalone:
            return
        is_shard = partition.topic == TRANSACTIONS_TOPIC
        if not is_shard and partition.log.producers.open_transactions:
            self._reconcile([partition])  # Before a write or a marker extends those transactions.
        if not self._unreconciled:
            self._scheduler.call_later(_RECONCILE_RETRY_MS, self._reconcile_revived)
        self._unreconciled |= dict.fromkeys(self._replicas if is_shard else [partition])

    def shard_of(self, transactional_id: str) -> TransactionShard:
        if not transactional_id:
            raise ApiError(Error.INVALID_REQUEST)
        return self.shards.of(transactional_id)

    async def init_producer(
        self, transactional_id: str, timeout_ms: int, expected: ProducerIdAndEpoch | None
    ) -> ProducerIdAndEpoch:
        if not 0 < timeout_ms <= self._config.max_transaction_timeout_ms:
            raise ApiError(Error.INVALID_TRANSACTION_TIMEOUT)
        txn = await self._change(
            transactional_id,
            lambda txn, new_id, now: transitions.initialise(txn, timeout_ms, expected, new_id, now),
        )
        if txn.status.is_prepared:
            raise ApiError(Error.CONCURRENT_TRANSACTIONS)
        return txn.producer

    async def add_partitions(
        self, transactional_id: str, producer: ProducerIdAndEpoch, partitions: Set[TopicPartition]
    ) -> None:
        await self._change(
            transactional_id,
            lambda txn, _, now: transitions.add_partitions(txn, producer, partitions, now),
        )

    async def end(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        is_commit: bool,
        *,
        with_new_epoch: bool,
    ) -> ProducerIdAndEpoch:
        """Returns the id and epoch for the producer's next transaction."""

        def transition(
            txn: TransactionMetadata | None, new_id: int | None, now_ms: int
        ) -> TransactionMetadata:
            if with_new_epoch:
                return transitions.end_with_new_epoch(txn, producer, is_commit, new_id, now_ms)
            return transitions.end(txn, producer, is_commit, now_ms)

        txn = await self._change(transactional_id, transition)
        return ProducerIdAndEpoch(txn.next_id, 0) if txn.next_id >= 0 else txn.producer

    async def abort(
        self, transactional_id: str, producer: ProducerIdAndEpoch, started_ms: int
    ) -> None:
        """Ends the transaction that began at that time as its timeout would."""
        await self._change(
            transactional_id,
            lambda txn, _, now: transitions.abort_by_operator(txn, producer, started_ms, now),
        )

    def prepare_writes(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        partitions: list[Partition],
        *,
        adds: bool,
    ) -> PendingVerdicts | None:
        """Returns what to wait for, if anything, before `check_write` can pass. With `adds`, the
        partitions join the transaction implicitly (KIP-890). Errors are raised by `check_write`."""
        partitions = [p for p in partitions if not p.log.producers.is_in_transaction(*producer)]
        if not partitions:
            return None
        coordinator = coordinator_of(self._image, TRANSACTIONS_TOPIC, transactional_id)
        if coordinator and coordinator.leader != self._config.node_id:
            return partial(
                ask_coordinator,
                self._ask_peer,
                coordinator.leader,
                transactional_id,
                producer,
                partitions,
                adds=adds,
            )
        try:
            shard = self.shard_of(transactional_id)
            if adds:
                keys = {(partition.topic, partition.index) for partition in partitions}
                shard.add_partitions(transactional_id, producer, keys)
            if not shard.is_committed(transactional_id):
                return partial(_ignoring_api_error, shard.log.committed)
        except ApiError as error:
            # Otherwise `check_write` would miss the partition, and tell the producer to abort.
            if adds and error.code in COORDINATOR_IS_BUSY:
                return partial(refuse, error.code, producer, partitions)
        return None

    def check_write(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        partition: Partition,
        verdicts: Verdicts,
    ) -> None:
        """Rejects a write that would open a hanging transaction, and so block its readers."""
        if partition.log.producers.is_in_transaction(*producer):
            return
        if verdict := verdicts.get((partition, producer)):
            verdict.check(partition, producer)
            return
        shard = self.shard_of(transactional_id)
        shard.verify(transactional_id, producer, (partition.topic, partition.index))
        if not shard.is_committed(transactional_id):
            raise ApiError(Error.CONCURRENT_TRANSACTIONS)

    async def _change(self, transactional_id: str, transition: _Transition) -> TransactionMetadata:
        new_id = None
        while True:
            shard = self.shard_of(transactional_id)
            try:
                txn = transition(shard.transactions.get(transactional_id), new_id, shard.now_ms())
            except transitions.NeedsNewIdError:
                if transactional_id not in shard.transactions:
                    self._check_max_ids()
                new_id = await self.producer_ids.take()
                continue
            shard.log.check_replicas()
            shard.store(transactional_id, txn)
            await shard.settled(transactional_id)
            return txn

    def _check_max_ids(self) -> None:
        most = self._config.max_transactional_ids
        if sum(len(shard.transactions) for shard in self.shards.serving) >= most:
            raise ApiError(Error.POLICY_VIOLATION, f"transactional.id.max.count is {most}.")

    async def _complete_prepared(self) -> None:
        for shard in self.shards.serving:
            for transactional_id in list(shard.transactions):
                with suppress(ApiError):
                    await shard.settled(transactional_id)

    def _abort_orphans(self) -> None:
        shards = self.shards.serving
        if len(shards) == len(self.shards):  # A missing shard may own the transactions.
            abort_orphans(shards, self._replicas, self._scheduler.clock.now_ms())

    def _reconcile_revived(self) -> None:
        if self._reconcile([each for each in self._unreconciled if not each.error]):
            self._unreconciled.clear()
        else:
            self._scheduler.call_later(_RECONCILE_RETRY_MS, self._reconcile_revived)

    def _reconcile(self, partitions: list[Partition]) -> bool:
        """Catches up epochs and aborts hanging transactions. Returns False if a retry is needed."""
        shards = self.shards.serving
        is_done = catch_up_epochs(shards, partitions)
        if len(shards) < len(self.shards):  # A missing shard may own the transactions.
            return False
        abort_orphans(shards, partitions, self._scheduler.clock.now_ms())
        return is_done

    async def _expire(self) -> None:
        pacer = Pacer()
        for shard in self.shards.serving:
            through_ms = shard.now_ms() - self._config.transactional_id_expiration_ms
            for transactional_id in list(shard.transactions):
                txn = shard.transactions[transactional_id]
                if not txn.status.is_open and txn.updated_ms <= through_ms:
                    shard.store(transactional_id, None)
                await pacer.breathe()


async def _ignoring_api_error(work: Callable[[], Awaitable[None]]) -> Verdicts:
    with suppress(ApiError):
        await work()
    return NO_VERDICTS


async def _no_peer(node_id: int, _: object) -> None:
    raise DisconnectedError(f"there is no broker {node_id}")

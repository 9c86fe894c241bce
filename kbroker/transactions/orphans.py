"""Hanging transactions: those that are open in a partition and unknown to every coordinator.

Under `durability=os`, a power cut can keep a transaction's records and lose its metadata.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from kbroker.protocol.errors import ApiError
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.replication.partition import Partition
from kbroker.transactions import transitions
from kbroker.transactions.metadata import ProducerIdAndEpoch
from kbroker.transactions.shard import TransactionShard

logger = logging.getLogger(__name__)


def catch_up_epochs(shards: list[TransactionShard], replicas: Iterable[Partition]) -> bool:
    """Raises each id's epoch above any that a partition has seen, or the partition would reject its
    markers and its next producer's writes. Returns False if such an id must first complete its
    prepared transaction."""
    is_done = True
    epochs = {txn.producer.id: -1 for shard in shards for txn in shard.transactions.values()}
    for partition in replicas:
        producers = partition.log.producers.by_id
        for producer_id in producers.keys() & epochs.keys():
            epochs[producer_id] = max(epochs[producer_id], producers[producer_id].epoch)
    for shard in shards:
        for transactional_id, txn in list(shard.transactions.items()):
            epoch = epochs[txn.producer.id]
            if epoch > txn.producer.epoch and txn.status.is_prepared:
                is_done = False
            elif epoch > txn.producer.epoch:
                logger.warning("fencing %r, whose latest state was lost", transactional_id)
                producer = ProducerIdAndEpoch(txn.producer.id, min(epoch, transitions.LAST_EPOCH))
                fenced = transitions.fence(replace(txn, producer=producer), shard.now_ms())
                shard.store(transactional_id, fenced)
    return is_done


def abort_orphans(
    shards: list[TransactionShard], replicas: Iterable[Partition], now_ms: int
) -> None:
    """Aborts hanging transactions. `shards` must include every shard."""
    owned = {
        (txn.producer.id, *key): txn
        for shard in shards
        for txn in shard.transactions.values()
        for key in txn.partitions
    }
    for partition in replicas:
        producers = partition.log.producers
        for producer_id in [] if partition.error else list(producers.open_transactions):
            producer = producers.by_id[producer_id]
            txn = owned.get((producer_id, partition.topic, partition.index))
            # Records of an earlier epoch lost their marker, and must not share this outcome.
            if txn and (txn.status.is_prepared or producer.epoch >= txn.producer.epoch):
                continue
            logger.warning(
                "aborting producer %d's transaction in %s, which no coordinator knows",
                *(producer_id, partition.log.folder),
            )
            marker = EndTransactionMarker(
                producer_id, producer.epoch, False, producer.coordinator_epoch
            )
            with suppress(ApiError):
                partition.append_marker(marker, now_ms)

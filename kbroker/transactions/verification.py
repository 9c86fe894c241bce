"""Transaction verification (KIP-890): asking a remote coordinator whether a write may go ahead."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest, TxnPartitions
from kbroker.protocol.messages.common import TopicPartitions, by_topic
from kbroker.replication.partition import Partition
from kbroker.rpc.errors import ClientError
from kbroker.transactions.marker_writer import AskPeer
from kbroker.transactions.metadata import ProducerIdAndEpoch

COORDINATOR_IS_BUSY = (
    Error.CONCURRENT_TRANSACTIONS,
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
)
# The coordinator has yet to learn of the partition.
_TOO_EARLY = Error.UNKNOWN_TOPIC_OR_PARTITION, Error.OPERATION_NOT_ATTEMPTED


class VerificationResult(NamedTuple):
    error: Error
    asked_at: tuple[int, int]  # The leader epoch and the producer's last marker at the time.

    def check(self, partition: Partition, producer: ProducerIdAndEpoch) -> None:
        if self.error:
            raise ApiError(Error.NOT_COORDINATOR if self.error in _TOO_EARLY else self.error)
        # After its transaction's marker, a write would open a hanging transaction.
        if self.asked_at != _marker_position(partition, producer):
            raise ApiError(Error.CONCURRENT_TRANSACTIONS)


Verdicts = Mapping[tuple[Partition, ProducerIdAndEpoch], VerificationResult]
NO_VERDICTS: Verdicts = {}
# Not a coroutine yet, since the task that would await it may be cancelled before it begins.
PendingVerdicts = Callable[[], Awaitable[Verdicts]]


async def ask_coordinator(
    ask_peer: AskPeer,
    coordinator: int,
    transactional_id: str,
    producer: ProducerIdAndEpoch,
    partitions: list[Partition],
    *,
    adds: bool,
) -> Verdicts:
    positions = {partition: _marker_position(partition, producer) for partition in partitions}
    keys = {(partition.topic, partition.index) for partition in partitions}
    topics = [TopicPartitions(each.topic, each.partitions) for each in by_topic(keys)]
    asked = TxnPartitions(transactional_id, *producer, not adds, topics)
    errors = dict.fromkeys(keys, Error.NOT_COORDINATOR)
    with suppress(ClientError):
        response = await ask_peer(coordinator, AddPartitionsToTxnRequest([asked]))
        for topic in (t for each in response.results_by_transaction for t in each.topic_results):
            for each in topic.results_by_partition:
                errors[topic.name, each.partition_index] = Error(each.partition_error_code)
    return {
        (p, producer): VerificationResult(errors[p.topic, p.index], positions[p])
        for p in partitions
    }


async def refuse(
    error: Error, producer: ProducerIdAndEpoch, partitions: list[Partition]
) -> Verdicts:
    """The verdicts of this broker's own coordinator, which could not add the partitions."""
    return {
        (p, producer): VerificationResult(error, _marker_position(p, producer)) for p in partitions
    }


def _marker_position(partition: Partition, producer: ProducerIdAndEpoch) -> tuple[int, int]:
    known = partition.log.producers.by_id.get(producer.id)
    return partition.leader_epoch, known.last_marker_offset if known else -1

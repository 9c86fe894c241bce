"""Reading several partitions for one fetch, within its byte limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kbroker.controller.records import NO_NODE
from kbroker.log.aborted import aborted_in
from kbroker.log.leader_epochs import UNKNOWN
from kbroker.log.segment import Slice
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.fetch import (
    AbortedTransaction,
    DivergingEpoch,
    FetchedPartition,
    FetchPartition,
)
from kbroker.replication.partition import Partition
from kbroker.replication.replicas import Replicas

TopicKey = str | bytes  # A topic's name or its id, as the request gave it.
Wanted = tuple[TopicKey, FetchPartition]
_UNKNOWN = (
    Error.UNKNOWN_TOPIC_OR_PARTITION,
    Error.UNKNOWN_TOPIC_ID,
    Error.TOPIC_AUTHORIZATION_FAILED,
)


@dataclass(slots=True)
class FetchLimits:
    min_bytes: int
    max_bytes: int
    read_committed: bool
    replica_id: int = NO_NODE
    replica_epoch: int = -1
    may_read_follower: bool = False
    rack: str = ""
    sends_to_own_rack: bool = False
    check_access: Callable[[TopicKey], None] | None = None


@dataclass(slots=True)
class PartitionRead:
    topic: TopicKey
    entry: FetchedPartition  # Without its records until `load` is called.
    partition: Partition | None = None
    batches: Slice | None = None
    is_at_end: bool = False
    is_urgent: bool = False  # It has no records, and yet must not wait.

    def load(self) -> FetchedPartition:
        if self.partition and self.batches:
            try:
                self.entry.records = self.batches.for_sending()
                self.partition.traffic.bytes_out += self.batches.size
            except OSError as error:
                code = self.partition.storage.fail_read(error).code
                self.entry = refused_entry(self.entry.partition_index, code)
        return self.entry


def refused_entry(index: int, code: Error) -> FetchedPartition:
    # Null records would make librdkafka fail the whole response.
    return FetchedPartition(index, code, high_watermark=-1, records=b"")


def read_all(
    replicas: Replicas, wanted: Iterable[Wanted], limits: FetchLimits
) -> tuple[list[PartitionRead], int, bool]:
    """Returns the reads, how many of them are unknown or forbidden, and whether they are an answer,
    so that waiting for more would be wrong. As in Kafka, those partitions come last."""
    reads, unknown = [], []
    total_bytes = 0
    is_answer = False
    for topic, position in wanted:
        max_bytes = min(position.partition_max_bytes, limits.max_bytes - total_bytes)
        try:
            if limits.check_access:
                limits.check_access(topic)
            partition = replicas.leading(topic, position.partition, limits.may_read_follower)
            # The first batch goes out whatever its size, or a consumer could never get past it.
            read = _read(topic, partition, position, max_bytes, not total_bytes, limits)
        except RefusalError as refusal:
            read = PartitionRead(topic, refused_entry(position.partition, refusal.code))
            if refusal.code in _UNKNOWN:
                unknown.append(read)
            else:
                read.entry.aborted_transactions = None
                reads.append(read)
                is_answer = True
            continue
        reads.append(read)
        if read.batches:
            total_bytes += read.batches.size
            # Waiting cannot add to a read that a limit or the end of its segment cut short.
            is_answer = is_answer or read.batches.is_cut_short
        elif read.is_urgent:
            is_answer = True
    if unknown:
        reads += sorted(unknown, key=lambda read: read.entry.error_code != Error.UNKNOWN_TOPIC_ID)
    return reads, len(unknown), is_answer or total_bytes >= limits.min_bytes


def _read(
    topic: TopicKey,
    partition: Partition,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> PartitionRead:
    log, offset = partition.log, position.fetch_offset
    if position.current_leader_epoch >= 0:
        partition.check_epoch(position.current_leader_epoch)
    if limits.replica_id >= 0:
        return _read_for_follower(topic, partition, position, max_bytes, at_least_one, limits)
    entry = _entry_for(partition, limits)
    if limits.rack and (followers := partition.followers) and limits.sends_to_own_rack:
        entry.preferred_read_replica = followers.in_rack(limits.rack, offset)
        if entry.preferred_read_replica != NO_NODE:
            return PartitionRead(topic, entry, partition, is_urgent=True)
    if partition.error and offset > log.end_offset and not limits.rack:
        # This follower may be behind. A client that was not sent here would reset its position.
        raise RefusalError(partition.error)
    if position.last_fetched_epoch >= 0 and partition.error:
        raise RefusalError(partition.error)  # Only the leader's history counts.
    if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
        entry.diverging_epoch = diverging
        return PartitionRead(topic, entry, partition, is_urgent=True)
    if not log.start_offset <= offset <= log.end_offset:
        raise RefusalError(Error.OFFSET_OUT_OF_RANGE)
    end = partition.stable_offset if limits.read_committed else partition.high_watermark
    try:
        batches = log.read(offset, end, max_bytes, at_least_one=at_least_one)
        if batches and limits.read_committed:
            aborted = aborted_in(log, batches, offset, end)
            entry.aborted_transactions = [AbortedTransaction(*each[:2]) for each in aborted]
    except OSError as error:
        raise partition.storage.fail_read(error) from error
    if batches is None and offset < end and max_bytes > 0:
        entry.aborted_transactions = None  # As in Kafka, when the next batch does not fit.
    return PartitionRead(topic, entry, partition, batches, is_at_end=offset >= end)


def _read_for_follower(
    topic: TopicKey,
    partition: Partition,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> PartitionRead:
    """Its offset says how far its log is durable, and it is given all that follows."""
    log, followers, node = partition.log, partition.followers, limits.replica_id
    if followers is None or node not in followers.by_id:
        has_epoch = position.current_leader_epoch >= 0
        raise RefusalError(
            Error.UNKNOWN_LEADER_EPOCH if has_epoch else Error.NOT_LEADER_OR_FOLLOWER
        )
    offset, end = position.fetch_offset, log.end_offset
    read = PartitionRead(topic, _entry_for(partition, limits), partition, is_urgent=True)
    try:
        if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
            read.entry.diverging_epoch = diverging
            return read
        if not log.start_offset <= offset <= end:
            raise RefusalError(Error.OFFSET_OUT_OF_RANGE)
    except RefusalError as refusal:
        read.entry.error_code = refusal.code  # With the log's start, where it is to begin anew.
        return read
    follower = followers.by_id[node]
    has_new_start = follower.start_offset != position.log_start_offset
    if followers.note_fetch(node, limits.replica_epoch, position, log, partition.high_watermark):
        partition.ask_review(partition)
    partition.advance()
    if has_new_start:
        partition.notify_watchers()
    try:
        batches = log.read(offset, end, max_bytes, at_least_one=at_least_one)
    except OSError as error:
        raise partition.storage.fail_read(error) from error
    # Only where consumers read from followers is a new high watermark worth a round trip.
    is_news = limits.sends_to_own_rack and follower.told_high_watermark != partition.high_watermark
    follower.told_high_watermark = partition.high_watermark
    return PartitionRead(
        topic, _entry_for(partition, limits), partition, batches, offset >= end, is_news
    )


def _entry_for(partition: Partition, limits: FetchLimits) -> FetchedPartition:
    entry = FetchedPartition(
        partition.index,
        Error.NONE,
        partition.high_watermark,
        partition.stable_offset,
        partition.log.start_offset,
    )
    entry.records = b""
    if not limits.read_committed:
        entry.aborted_transactions = None
    return entry


def _divergence(partition: Partition, position: FetchPartition) -> DivergingEpoch | None:
    """Where the reader's history and this log part, if they do."""
    log = partition.log
    epoch, end_offset = log.epochs.end_of(position.last_fetched_epoch, log.end_offset)
    if epoch == UNKNOWN or position.fetch_offset < log.start_offset:
        raise RefusalError(Error.OFFSET_OUT_OF_RANGE)
    if epoch < position.last_fetched_epoch or end_offset < position.fetch_offset:
        return DivergingEpoch(epoch, end_offset)
    return None

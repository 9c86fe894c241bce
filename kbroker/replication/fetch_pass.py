"""Reads the partitions of one Fetch request, for a consumer or a follower, within its limits."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from kbroker.controller.records import NO_NODE
from kbroker.log.aborted_transactions import aborted_in
from kbroker.log.leader_epochs import UNKNOWN
from kbroker.log.segment import SegmentSlice
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.fetch import (
    AbortedTransaction,
    DivergingEpoch,
    FetchedPartition,
    FetchPartition,
)
from kbroker.replication.follower_states import FollowerStates, Resumption
from kbroker.replication.partition import Partition
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.system.steps import Steps

PARTITIONS_PER_STEP = 16
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_MOVES_PER_STEP = 1024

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
    position: FetchPartition
    entry: FetchedPartition  # Without its records until `load` is called.
    partition: Partition | None = None
    batches: SegmentSlice | None = None
    is_at_end: bool = False
    is_urgent: bool = False  # It has no records, and yet must not wait.

    def load(self) -> None:
        if self.partition and self.batches:
            try:
                self.entry.records = self.batches.for_sending()
            except OSError as error:
                code = self.partition.storage.fail_read(error).code
                self.entry = error_entry(self.entry.partition_index, code)


def error_entry(index: int, code: Error) -> FetchedPartition:
    # Null records would make librdkafka fail the whole response.
    return FetchedPartition(index, code, high_watermark=-1, records=b"")


class FetchPass:
    """One attempt to read a fetch's partitions, in steps.

    A slice of a segment is valid only until the next pause, since compaction or truncation may
    replace the file. So records are loaded in the step that finds them, or are looked up again.
    """

    def __init__(self, replicas: ReplicaManager, limits: FetchLimits, *, must_answer: bool) -> None:
        self.reads: list[PartitionRead] = []
        self.unknown = 0  # How many of the reads are of unknown or forbidden partitions.
        self.is_answer = must_answer or limits.min_bytes <= 0  # Then waiting would be wrong.
        self._replicas = replicas
        self._limits = limits

    def run(
        self,
        wanted: Iterable[Wanted],
        tolerated_unknown: int,
        watch: Callable[[list[PartitionRead], bool], None],
    ) -> Steps[None]:
        """If `is_answer` ends up set, all reads are loaded. `watch` gets each step's reads before
        anything can change, and is told whether the fetch has its answer."""
        replicas, limits, reads = self._replicas, self._limits, self.reads
        unknown_ids: deque[PartitionRead] = deque()
        unknown_names: deque[PartitionRead] = deque()
        unloaded: list[int] = []  # Places in `reads`, from earlier steps.
        total_bytes, remaining = 0, iter(wanted)
        step = list(islice(remaining, PARTITIONS_PER_STEP))
        while step:
            first = len(reads)
            for topic, position in step:
                max_bytes = min(position.partition_max_bytes, limits.max_bytes - total_bytes)
                # The first batch goes out whatever its size, or a consumer could never pass it.
                read = read_one(replicas, topic, position, max_bytes, not total_bytes, limits)
                if read.partition is None and (code := read.entry.error_code) in _UNKNOWN:
                    (unknown_ids if code == Error.UNKNOWN_TOPIC_ID else unknown_names).append(read)
                    self.unknown += 1
                    continue
                reads.append(read)
                if read.batches:
                    total_bytes += read.batches.size
                    # Waiting cannot add to a read that a limit or its segment's end cut short.
                    self.is_answer |= read.batches.is_cut_short or total_bytes >= limits.min_bytes
                elif read.is_urgent:
                    self.is_answer = True
            self.is_answer |= self.unknown > tolerated_unknown
            watch(reads[first:], self.is_answer)
            for place in range(first, len(reads)):
                if self.is_answer:
                    reads[place].load()
                elif reads[place].batches:
                    unloaded.append(place)
            if step := list(islice(remaining, PARTITIONS_PER_STEP)):
                yield None
        for place in unloaded if self.is_answer else ():
            yield None
            stale = reads[place]
            assert stale.batches
            max_bytes, is_first = stale.batches.size, place == unloaded[0]
            reads[place] = read_one(
                replicas, stale.topic, stale.position, max_bytes, is_first, limits
            )
            reads[place].load()
        for unknown in unknown_ids, unknown_names:  # As in Kafka, these partitions come last.
            while unknown:
                reads.append(unknown.popleft())
                if not len(unknown) % _MOVES_PER_STEP and unknown:
                    yield None


def read_one(
    replicas: ReplicaManager,
    topic: TopicKey,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> PartitionRead:
    try:
        if limits.check_access:
            limits.check_access(topic)
        partition = replicas.leading(topic, position.partition, limits.may_read_follower)
        return _read(topic, partition, position, max_bytes, at_least_one, limits)
    except ApiError as error:
        entry = error_entry(position.partition, error.code)
        if error.code not in _UNKNOWN:
            entry.aborted_transactions = None
        return PartitionRead(topic, position, entry, is_urgent=True)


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
            return PartitionRead(topic, position, entry, partition, is_urgent=True)
    if partition.error and offset > log.end_offset and not limits.rack:
        # This follower may be behind. A client that was not sent here would reset its position.
        raise ApiError(partition.error)
    if position.last_fetched_epoch >= 0 and partition.error:
        raise ApiError(partition.error)  # Only the leader's history counts.
    if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
        entry.diverging_epoch = diverging
        return PartitionRead(topic, position, entry, partition, is_urgent=True)
    if not log.start_offset <= offset <= log.end_offset:
        raise ApiError(Error.OFFSET_OUT_OF_RANGE)
    end = partition.last_stable_offset if limits.read_committed else partition.high_watermark
    try:
        batches = log.read(offset, end, max_bytes, at_least_one=at_least_one, waits=False)
        if batches and limits.read_committed:
            aborted = aborted_in(log, batches, offset, end)
            entry.aborted_transactions = [AbortedTransaction(*each[:2]) for each in aborted]
    except OSError as error:
        raise partition.storage.fail_read(error) from error
    if batches is None and offset < end and max_bytes > 0:
        entry.aborted_transactions = None  # As in Kafka, when the next batch does not fit.
    return PartitionRead(topic, position, entry, partition, batches, is_at_end=offset >= end)


def _read_for_follower(
    topic: TopicKey,
    partition: Partition,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> PartitionRead:
    """A follower's fetch offset says how far its log is durable. It reads up to the log's end."""
    log, followers, node = partition.log, partition.followers, limits.replica_id
    if followers is None or node not in followers.by_id:
        has_epoch = position.current_leader_epoch >= 0
        raise ApiError(Error.UNKNOWN_LEADER_EPOCH if has_epoch else Error.NOT_LEADER_OR_FOLLOWER)
    offset, end = position.fetch_offset, log.end_offset
    read = PartitionRead(topic, position, _entry_for(partition, limits), partition, is_urgent=True)
    try:
        if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
            read.entry.diverging_epoch = diverging
            return read
        if not log.start_offset <= offset <= end:
            raise ApiError(Error.OFFSET_OUT_OF_RANGE)
        if not followers.can_resume(node, limits.replica_epoch, position, log):
            _refuse_unless_trusted(partition, followers, limits)
    except ApiError as error:
        read.entry.error_code = error.code  # The entry has the offset to start again from.
        return read
    follower = followers.by_id[node]
    has_new_start = follower.start_offset != position.log_start_offset
    if followers.note_fetch(node, limits.replica_epoch, position, log, partition.high_watermark):
        partition.ask_review(partition)
    partition.advance_high_watermark()
    if position.log_start_offset > log.start_offset:  # It heard of an earlier leader's deletion.
        partition.adopt_start_offset(position.log_start_offset)
    if has_new_start:
        partition.notify_watchers()
    try:
        batches = log.read(offset, end, max_bytes, at_least_one=at_least_one, waits=False)
    except OSError as error:
        raise partition.storage.fail_read(error) from error
    # Only where consumers read from followers is a new high watermark worth a round trip.
    is_news = limits.sends_to_own_rack and follower.sent_high_watermark != partition.high_watermark
    follower.sent_high_watermark = partition.high_watermark
    return PartitionRead(
        topic, position, _entry_for(partition, limits), partition, batches, offset >= end, is_news
    )


def _refuse_unless_trusted(
    partition: Partition, followers: FollowerStates, limits: FetchLimits
) -> None:
    """A follower of any release answers OFFSET_OUT_OF_RANGE by copying the log anew."""
    outcome = followers.settle(
        limits.replica_id, limits.replica_epoch, partition.log, partition.index
    )
    if outcome is Resumption.COPY_ANEW:
        raise ApiError(Error.OFFSET_OUT_OF_RANGE)
    if outcome is Resumption.WAIT:
        partition.ask_review(partition)
        raise ApiError(Error.REPLICA_NOT_AVAILABLE)


def _entry_for(partition: Partition, limits: FetchLimits) -> FetchedPartition:
    entry = FetchedPartition(
        partition.index,
        Error.NONE,
        partition.high_watermark,
        partition.last_stable_offset,
        partition.log.start_offset,
    )
    entry.records = b""
    if not limits.read_committed:
        entry.aborted_transactions = None
    return entry


def _divergence(partition: Partition, position: FetchPartition) -> DivergingEpoch | None:
    """Returns where the reader's log diverges from this one, if it does (KIP-320, KIP-595)."""
    log = partition.log
    epoch, end_offset = log.epochs.end_of(position.last_fetched_epoch, log.end_offset)
    if epoch == UNKNOWN or position.fetch_offset < log.start_offset:
        raise ApiError(Error.OFFSET_OUT_OF_RANGE)
    if epoch < position.last_fetched_epoch or end_offset < position.fetch_offset:
        return DivergingEpoch(epoch, end_offset)
    return None


def reads_committed(isolation_level: int) -> bool:
    if not _READ_UNCOMMITTED <= isolation_level <= _READ_COMMITTED:
        raise ApiError(Error.INVALID_REQUEST)
    return isolation_level == _READ_COMMITTED

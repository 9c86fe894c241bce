"""Reads the partitions of one Fetch request, for a consumer or a follower, within its limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from kbroker.controller.records import NO_NODE
from kbroker.log.aborted_transactions import aborted_in
from kbroker.log.leader_epochs import UNKNOWN
from kbroker.log.segment import SegmentSlice
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.common import LeaderIdAndEpoch
from kbroker.protocol.messages.fetch import (
    AbortedTransaction,
    DivergingEpoch,
    FetchedPartition,
    FetchPartition,
    SharedFetchedPartition,
    SnapshotId,
)
from kbroker.protocol.writer import BYTES_PER_ITEM
from kbroker.replication.follower_states import FollowerStates, Resumption
from kbroker.replication.partition import Partition
from kbroker.replication.partition_read import PartitionRead, TopicKey, error_entry
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.replication.shared_reads import SharedReads
from kbroker.system.bulk import free_in_steps
from kbroker.system.steps import Steps

PARTITIONS_PER_STEP = 16
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_MOVES_PER_STEP = 1024
_PLACE = attrgetter("partition", "fetch_offset", "current_leader_epoch", "last_fetched_epoch")
_FIELDS = attrgetter(*FetchedPartition.__match_args__)
_NO_ERROR = Error.NONE  # A global is cheaper to read than an enum's member.
_NO_DIVERGENCE, _NO_LEADER, _NO_SNAPSHOT = DivergingEpoch(), LeaderIdAndEpoch(), SnapshotId()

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


Watch = Callable[[list[PartitionRead], bool], None]


class FetchPass:
    """Reads a fetch's partitions in steps, once for each attempt to answer it.

    A slice of a segment is valid only until the next pause, since compaction or truncation may
    replace the file. So records are loaded in the step that finds them, or are looked up again.
    """

    def __init__(
        self,
        replicas: ReplicaManager,
        limits: FetchLimits,
        watch: Watch,
        partition_count: int,
        has_session: bool,
    ) -> None:
        """`watch` gets each step's reads before anything can change, and is told whether the
        fetch has its answer."""
        self.limits = limits
        self.is_answer = False  # Whether waiting would be wrong, after the last run.
        self._replicas, self._watch = replicas, watch
        # An unknown or forbidden partition ends the wait only if there is no other, or if it was
        # deleted meanwhile.
        self._tolerated_unknown = partition_count - 1
        # A session skips idle partitions by itself. A follower's or a rack's read is its own.
        self._shares_idle = not (has_session or limits.rack or limits.replica_id >= 0)

    def run(self, wanted: Iterable[Wanted], must_answer: bool) -> Steps[list[PartitionRead]]:
        """If `is_answer` ends up set, all reads are loaded."""
        replicas, limits = self._replicas, self.limits
        is_answer, committed = must_answer or limits.min_bytes <= 0, limits.read_committed
        reads: list[PartitionRead] = []
        unknown: list[PartitionRead] = []
        unloaded: list[int] = []  # The places in `reads` that have batches.
        total_bytes, left_bytes, left_in_step = 0, limits.max_bytes, PARTITIONS_PER_STEP
        first = first_found = 0  # Where this step begins, in `reads` and in `unloaded`.
        allowed = None  # The topic whose ACLs were checked last in this step.
        shared, shares_idle, is_checked = (
            replicas.shared_reads,
            self._shares_idle,
            limits.check_access,
        )
        for topic, position in wanted:
            if not left_in_step:
                self._watch(reads[first:], is_answer)
                while is_answer and len(unloaded) > first_found:
                    reads[unloaded.pop()].load()
                first, first_found = len(reads), len(unloaded)
                allowed, left_in_step = None, PARTITIONS_PER_STEP
                yield None
            left_in_step -= 1
            if shares_idle:
                read = shared.idle.get(key := (topic, _PLACE(position), committed))
                if (
                    read
                    and read.partition
                    and read.entry is read.partition.empty_entries[committed]
                    and (not is_checked or topic is allowed)
                ):
                    reads.append(read)
                    continue
            # The first batch goes out whatever its size, or a consumer could never pass it.
            read = read_one(
                replicas, topic, position, left_bytes, not total_bytes, limits, topic is allowed
            )
            if read.partition:
                allowed = topic
            elif read.entry.error_code in _UNKNOWN:
                unknown.append(read)
                is_answer |= len(unknown) > self._tolerated_unknown
                continue
            if batches := read.batches:
                unloaded.append(len(reads))
                total_bytes += batches.size
                left_bytes -= batches.size
                # Waiting cannot add to a read that a limit or its segment's end cut short.
                is_answer |= batches.is_cut_short or total_bytes >= limits.min_bytes
            elif read.is_urgent:
                is_answer = True
            elif shares_idle and read.is_at_end:
                shared.offer_idle(key, read)
            reads.append(read)
        self._watch(reads[first:] if first else reads, is_answer)
        while is_answer and len(unloaded) > first_found:
            reads[unloaded.pop()].load()
        self.is_answer, self._tolerated_unknown = is_answer, len(unknown)
        if is_answer and unloaded:
            yield from self._read_again(reads, unloaded)
        if unknown:
            yield from _move_to_end(unknown, reads)
        return reads

    def _read_again(self, reads: list[PartitionRead], places: list[int]) -> Steps[None]:
        for place in places:
            yield None
            stale = reads[place]
            assert stale.batches
            max_bytes, is_first = stale.batches.size, place == places[0]
            reads[place] = read_one(
                self._replicas, stale.topic, stale.position, max_bytes, is_first, self.limits
            )
            reads[place].load()


def _move_to_end(unknown: list[PartitionRead], reads: list[PartitionRead]) -> Steps[None]:
    """As in Kafka, unknown partitions come last, and those with an unknown id first among them."""
    for has_unknown_id in True, False:
        for count, read in enumerate(unknown, 1):
            if (read.entry.error_code == Error.UNKNOWN_TOPIC_ID) == has_unknown_id:
                reads.append(read)
            if not count % _MOVES_PER_STEP:
                yield None
    if len(unknown) > _MOVES_PER_STEP:
        yield from free_in_steps(unknown)


def read_one(
    replicas: ReplicaManager,
    topic: TopicKey,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
    is_allowed: bool = False,
) -> PartitionRead:
    """`is_allowed` says that the topic has passed `check_access` since the last pause."""
    try:
        if limits.check_access and not is_allowed:
            limits.check_access(topic)
        partition = replicas.leading(topic, position.partition, limits.may_read_follower)
        if 0 <= position.current_leader_epoch != partition.leader_epoch:
            partition.check_epoch(position.current_leader_epoch)
        offset, log, is_urgent = position.fetch_offset, partition.log, False
        if limits.replica_id >= 0:
            outcome = _admit_follower(partition, position, limits)
            if isinstance(outcome, FetchedPartition):
                return PartitionRead(topic, position, outcome, partition, is_urgent=True)
            end, is_urgent = log.end_offset, outcome
            if partition.throttle and offset < end and not _is_in_sync(partition, limits):
                found = _find_throttled(
                    replicas.shared_reads, partition, position, max_bytes, at_least_one, limits
                )
                return PartitionRead(
                    topic, position, found[0], partition, found[1], False, is_urgent
                )
        else:
            if (limits.rack or partition.error or position.last_fetched_epoch >= 0) and (
                entry := _redirection(partition, position, limits)
            ):
                return PartitionRead(topic, position, entry, partition, is_urgent=True)
            if not log.start_offset <= offset <= log.end_offset:
                raise ApiError(Error.OFFSET_OUT_OF_RANGE)
            end = (
                partition.last_stable_offset if limits.read_committed else partition.high_watermark
            )
        if offset >= end:
            entry = partition.empty_entries[limits.read_committed]
            if (
                entry is None
                or entry.high_watermark != partition.high_watermark
                or entry.last_stable_offset != partition.last_stable_offset
                or entry.log_start_offset != log.start_offset
            ):
                entry = _entry(partition, limits, SharedFetchedPartition)
                entry.encodings = {}
                partition.empty_entries[limits.read_committed] = entry
            return PartitionRead(topic, position, entry, partition, None, True, is_urgent)
        if max_bytes > position.partition_max_bytes:
            max_bytes = position.partition_max_bytes
        entry, batches = _find_batches(
            replicas.shared_reads, partition, offset, end, max_bytes, at_least_one, limits
        )
        return PartitionRead(topic, position, entry, partition, batches, False, is_urgent)
    except ApiError as error:
        entry = error_entry(position.partition, error.code)
        if error.code not in _UNKNOWN:
            entry.aborted_transactions = None
        return PartitionRead(topic, position, entry, is_urgent=True)


def _find_batches(
    shared: SharedReads,
    partition: Partition,
    offset: int,
    end: int,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> tuple[FetchedPartition, SegmentSlice | None]:
    log, is_consumer = partition.log, limits.replica_id < 0
    offsets = partition.high_watermark, partition.last_stable_offset, log.start_offset
    key = log.segments[-1], offset, end, offsets, limits.read_committed, is_consumer
    if (found := shared.get(key)) and found[1].size <= max_bytes:
        entry, batches = found
        if entry.records and entry.encodings is None and batches.size < BYTES_PER_ITEM:
            entry = _copy_for_sharing(entry)
            shared.offer(key, entry, batches)
        return entry, batches
    entry = _entry(partition, limits)
    try:
        read = log.read(offset, end, max_bytes, at_least_one=at_least_one, waits=False)
        if read and limits.read_committed and is_consumer:
            aborted = aborted_in(log, read, offset, end)
            entry.aborted_transactions = [AbortedTransaction(*each[:2]) for each in aborted]
    except OSError as error:
        raise partition.storage.fail_read(error) from error
    if read:
        shared.offer(key, entry, read)
    elif max_bytes > 0 and is_consumer:
        entry.aborted_transactions = None  # As in Kafka, when the next batch does not fit.
    return entry, read


def _is_in_sync(partition: Partition, limits: FetchLimits) -> bool:
    return bool(partition.followers and partition.followers.is_in_sync(limits.replica_id))


def _find_throttled(
    shared: SharedReads,
    partition: Partition,
    position: FetchPartition,
    max_bytes: int,
    at_least_one: bool,
    limits: FetchLimits,
) -> tuple[FetchedPartition, SegmentSlice | None]:
    """Past the quota, the partition has no records, and the fetch waits as it does for new ones."""
    quota = partition.throttle
    assert quota
    if quota.available_to(limits.replica_id) <= 0:
        return _entry(partition, limits), None
    max_bytes = min(max_bytes, position.partition_max_bytes, quota.chunk_bytes)
    offset, end = position.fetch_offset, partition.log.end_offset
    entry, batches = _find_batches(shared, partition, offset, end, max_bytes, at_least_one, limits)
    quota.charge(batches.size if batches else 0)
    return entry, batches


def _copy_for_sharing(loaded: FetchedPartition) -> FetchedPartition:
    """From a read's second reader on, its encoding is shared too."""
    entry = SharedFetchedPartition(*_FIELDS(loaded))
    entry.encodings = {}
    return entry


def _redirection(
    partition: Partition, position: FetchPartition, limits: FetchLimits
) -> FetchedPartition | None:
    """Returns the entry for a consumer that must read from another replica or another offset."""
    offset = position.fetch_offset
    if limits.rack and (followers := partition.followers) and limits.sends_to_own_rack:
        replica = followers.in_rack(limits.rack, offset)
        if replica != NO_NODE:
            return replace(_entry(partition, limits), preferred_read_replica=replica)
    if partition.error and offset > partition.log.end_offset and not limits.rack:
        # This follower may be behind. A client that was not sent here would reset its position.
        raise ApiError(partition.error)
    if position.last_fetched_epoch >= 0 and partition.error:
        raise ApiError(partition.error)  # Only the leader's history counts.
    if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
        return replace(_entry(partition, limits), diverging_epoch=diverging)
    return None


def _admit_follower(
    partition: Partition, position: FetchPartition, limits: FetchLimits
) -> FetchedPartition | bool:
    """Notes a follower's fetch offset, which says how far its log is durable. Returns the entry
    for one that cannot go on from there, or else whether it must be answered at once."""
    log, followers, node = partition.log, partition.followers, limits.replica_id
    if followers is None or node not in followers.by_id:
        has_epoch = position.current_leader_epoch >= 0
        raise ApiError(Error.UNKNOWN_LEADER_EPOCH if has_epoch else Error.NOT_LEADER_OR_FOLLOWER)
    try:
        if position.last_fetched_epoch >= 0 and (diverging := _divergence(partition, position)):
            return replace(_entry(partition, limits), diverging_epoch=diverging)
        if not log.start_offset <= position.fetch_offset <= log.end_offset:
            raise ApiError(Error.OFFSET_OUT_OF_RANGE)
        if not followers.can_resume(node, limits.replica_epoch, position, log):
            _refuse_unless_trusted(partition, followers, limits)
    except ApiError as error:
        # The entry has the offset to start again from.
        return replace(_entry(partition, limits), error_code=error.code)
    follower = followers.by_id[node]
    has_new_start = follower.start_offset != position.log_start_offset
    if followers.note_fetch(node, limits.replica_epoch, position, log, partition.high_watermark):
        partition.ask_review(partition)
    partition.advance_high_watermark()
    if position.log_start_offset > log.start_offset:  # It heard of an earlier leader's deletion.
        partition.adopt_start_offset(position.log_start_offset)
    if has_new_start:
        partition.notify_watchers()
    # Only where consumers read from followers is a new high watermark worth a round trip.
    is_news = limits.sends_to_own_rack and follower.sent_high_watermark != partition.high_watermark
    follower.sent_high_watermark = partition.high_watermark
    return is_news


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


def _entry(
    partition: Partition, limits: FetchLimits, kind: type[FetchedPartition] = FetchedPartition
) -> FetchedPartition:
    return kind(
        partition.index,
        _NO_ERROR,
        partition.high_watermark,
        partition.last_stable_offset,
        partition.log.start_offset,
        _NO_DIVERGENCE,
        _NO_LEADER,
        _NO_SNAPSHOT,
        [] if limits.read_committed else None,
        NO_NODE,
        b"",
    )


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

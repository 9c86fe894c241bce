"""ListOffsets."""

from collections import Counter

from kbroker.api.call import Call
from kbroker.api.isolation import reads_committed
from kbroker.log.time_lookup import TimedOffset, first_at_or_after, with_largest_timestamp
from kbroker.protocol.batch import NO_TIMESTAMP
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.list_offsets import (
    ListedPartition,
    ListedTopic,
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsResponse,
)
from kbroker.replication.partition import Partition

_LATEST, _EARLIEST, _MAX_TIMESTAMP, _EARLIEST_LOCAL, _LATEST_TIERED, _NEXT_TO_TIER = range(
    -1, -7, -1
)
_NOT_AVAILABLE_SINCE = 5
_SENTINEL_SINCE = {
    _LATEST: 0,
    _EARLIEST: 0,
    _MAX_TIMESTAMP: 7,
    _EARLIEST_LOCAL: 8,
    _LATEST_TIERED: 9,
    _NEXT_TO_TIER: 11,
}


def handle(request: ListOffsetsRequest, call: Call) -> ListOffsetsResponse:
    is_read_committed = reads_committed(request.isolation_level)
    counts = Counter((t.name, p.partition_index) for t in request.topics for p in t.partitions)

    def answer(topic: str, wanted: ListOffsetsPartition) -> ListedPartition:
        index = wanted.partition_index
        try:
            if counts[topic, index] > 1:
                raise RefusalError(Error.INVALID_REQUEST)
            found = _look_up(topic, wanted, is_read_committed, call)
        except RefusalError as refusal:
            return ListedPartition(index, refusal.code)
        return ListedPartition(index, Error.NONE, *found or ())

    topics: dict[str, dict[int, ListedPartition]] = {}
    for topic in request.topics:
        for wanted in topic.partitions:
            topics.setdefault(topic.name, {})[wanted.partition_index] = answer(topic.name, wanted)
    return ListOffsetsResponse(
        topics=[ListedTopic(name, list(found.values())) for name, found in topics.items()]
    )


def refuse(request: ListOffsetsRequest, refusal: RefusalError, call: Call) -> ListOffsetsResponse:
    return ListOffsetsResponse(
        topics=[
            ListedTopic(
                t.name, [ListedPartition(p.partition_index, refusal.code) for p in t.partitions]
            )
            for t in request.topics
        ]
    )


def _look_up(
    topic: str, wanted: ListOffsetsPartition, read_committed: bool, call: Call
) -> TimedOffset | None:
    target = wanted.timestamp
    if target < 0 and call.version < _SENTINEL_SINCE.get(target, call.version + 1):
        raise RefusalError(Error.UNSUPPORTED_VERSION)
    partition = call.services.replicas.leading(topic, wanted.partition_index)
    partition.check_epoch(wanted.current_leader_epoch)
    log = partition.log
    end_offset = partition.stable_offset if read_committed else partition.high_watermark
    # The leader before may have shown more, and an end must never move back.
    is_behind = partition.followers and partition.high_watermark < partition.followers.epoch_start
    knows_code = call.version >= _NOT_AVAILABLE_SINCE
    too_early = Error.OFFSET_NOT_AVAILABLE if knows_code else Error.LEADER_NOT_AVAILABLE
    if target == _LATEST:
        if is_behind:
            raise RefusalError(too_early)
        return TimedOffset(NO_TIMESTAMP, end_offset, partition.leader_epoch)
    if target in (_EARLIEST, _EARLIEST_LOCAL):
        return TimedOffset(NO_TIMESTAMP, log.start_offset, log.epochs.epoch_at(log.start_offset))
    if target in (_LATEST_TIERED, _NEXT_TO_TIER):
        return None
    found = _search(partition, target)
    if found and found.offset < end_offset:
        return found
    if is_behind:
        raise RefusalError(too_early)
    return None


def _search(partition: Partition, target: int) -> TimedOffset | None:
    try:
        if target == _MAX_TIMESTAMP:
            return with_largest_timestamp(partition.log)
        return first_at_or_after(partition.log, target)
    except OSError as error:
        raise partition.storage.fail_read(error) from error

"""ListOffsets: finds each partition's first or last offset, or the offset for a timestamp."""

from kbroker.api.acl_rules import on_topic, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.log.time_lookup import TimestampAndOffset, first_at_or_after, with_largest_timestamp
from kbroker.protocol.batch import NO_TIMESTAMP
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.list_offsets import (
    ListedPartition,
    ListedTopic,
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsResponse,
)
from kbroker.replication.fetch_pass import reads_committed
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps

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


def handle(request: ListOffsetsRequest, call: Call) -> Steps[ListOffsetsResponse]:
    is_read_committed = reads_committed(request.isolation_level)
    # Each partition that is named, with None for one that is named more than once.
    asked: dict[str, dict[int, ListOffsetsPartition | None]] = {}
    for topic in request.topics:
        for each in topic.partitions:
            partitions, index = asked.setdefault(topic.name, {}), each.partition_index
            partitions[index] = None if index in partitions else each
            yield None
        yield None
    response = ListOffsetsResponse()
    for name, partitions in asked.items():
        response.topics.append(ListedTopic(name, listed := []))
        for index, wanted in partitions.items():
            try:
                if wanted is None:
                    raise ApiError(Error.INVALID_REQUEST)
                found = yield from _look_up(name, wanted, is_read_committed, call)
                listed.append(ListedPartition(index, Error.NONE, *found or ()))
            except ApiError as error:
                listed.append(ListedPartition(index, error.code))
            yield None
    return response


def error_response(request: ListOffsetsRequest, error: ApiError, call: Call) -> ListOffsetsResponse:
    return ListOffsetsResponse(
        topics=[
            ListedTopic(
                t.name, [ListedPartition(p.partition_index, error.code) for p in t.partitions]
            )
            for t in request.topics
        ]
    )


def _look_up(
    topic: str, wanted: ListOffsetsPartition, read_committed: bool, call: Call
) -> Steps[TimestampAndOffset | None]:
    target = wanted.timestamp
    if target < 0 and call.version < _SENTINEL_SINCE.get(target, call.version + 1):
        raise ApiError(Error.UNSUPPORTED_VERSION)
    partition = call.replicas.leading(topic, wanted.partition_index)
    partition.check_epoch(wanted.current_leader_epoch)
    log = partition.log
    end_offset = partition.last_stable_offset if read_committed else partition.high_watermark
    # The previous leader may have shown a later end offset, which must never move back (KIP-207).
    is_behind = partition.followers and partition.high_watermark < partition.followers.epoch_start
    knows_code = call.version >= _NOT_AVAILABLE_SINCE
    too_early = Error.OFFSET_NOT_AVAILABLE if knows_code else Error.LEADER_NOT_AVAILABLE
    if target == _LATEST:
        if is_behind:
            raise ApiError(too_early)
        return TimestampAndOffset(NO_TIMESTAMP, end_offset, partition.leader_epoch)
    if target in (_EARLIEST, _EARLIEST_LOCAL):
        return TimestampAndOffset(
            NO_TIMESTAMP, log.start_offset, log.epochs.epoch_at(log.start_offset)
        )
    if target in (_LATEST_TIERED, _NEXT_TO_TIER):
        return None
    is_largest = target == _MAX_TIMESTAMP
    search = with_largest_timestamp(log) if is_largest else first_at_or_after(log, target)
    found = yield from partition.reading(search)
    if found and found.offset < end_offset:
        return found
    if is_behind:
        raise ApiError(too_early)
    return None


HANDLER = ApiHandler[ListOffsetsRequest, ListOffsetsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response, lambda r: r.topics, lambda r: r.topics, on_topic(Operation.DESCRIBE)
    ),
)

"""OffsetFetch returns committed offsets, and can refuse those that are pending (KIP-447)."""

from collections.abc import Hashable, Iterator, Set
from itertools import chain

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.group_coordinator.offsets import Offsets, TopicPartition
from kbroker.group_coordinator.records import OffsetCommitValue
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.offset_fetch import (
    GroupOffsets,
    OffsetFetchGroup,
    OffsetFetchRequest,
    OffsetFetchResponse,
    OffsetFetchTopic,
    PartitionOffset,
    TopicOffsets,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import CHUNK_ITEMS, WorkCounter, chunks, list_in_steps
from kbroker.system.steps import Steps

_GROUP_ERROR_SINCE = 2
_BATCHED_SINCE = 8
_IDS_SINCE = 10
_LISTED_LAST = Error.UNKNOWN_TOPIC_ID, Error.TOPIC_AUTHORIZATION_FAILED
_NO_OFFSET = OffsetCommitValue()


def handle(request: OffsetFetchRequest, call: Call) -> Steps[Outcome[OffsetFetchResponse]]:
    results: list[GroupOffsets] = []
    shards = []
    for group in _groups(request, call):
        if results:
            yield None
        try:
            call.require(Operation.DESCRIBE, Resource.GROUP, group.group_id)
            shard = call.groups.shard_of(group.group_id)
            if known := shard.groups.get(group.group_id):
                known.check_fetch(group.member_id, group.member_epoch)
        except ApiError as error:
            results.append((yield from _group_error(group, error, call)))
            continue
        shards.append(shard)
        offsets = shard.offsets.of(group.group_id)
        unstable = (
            shard.offsets.pending_of(group.group_id) if request.require_stable else frozenset()
        )
        if _may_pause(group):  # The reply must not show a part of a commit that comes meanwhile.
            offsets, unstable = dict(offsets), frozenset(unstable)
        wanted = (
            (yield from _all_committed(offsets, call)) if group.topics is None else group.topics
        )
        topics: list[TopicOffsets] = []
        failed: list[TopicOffsets] = []
        work = WorkCounter()
        for topic in wanted:
            found = yield from _read(topic, offsets, unstable, call)
            has_error = found.partitions and found.partitions[0].error_code in _LISTED_LAST
            (failed if has_error else topics).append(found)
            if work.fills_chunk(1 + len(topic.partition_indexes)):
                yield None
        results.append(GroupOffsets(group.group_id, topics + failed))
    return call.defer(reply_after_all([shard.log for shard in shards], _respond(results, call)))


def error_response(
    request: OffsetFetchRequest, error: ApiError, call: Call
) -> Steps[OffsetFetchResponse]:
    results = []
    for group in _groups(request, call):
        results.append((yield from _group_error(group, error, call)))
        yield None
    return _respond(results, call)


def _groups(request: OffsetFetchRequest, call: Call) -> list[OffsetFetchGroup]:
    if call.version >= _BATCHED_SINCE:
        return request.groups
    return [OffsetFetchGroup(request.group_id, topics=request.topics)]


def _may_pause(group: OffsetFetchGroup) -> bool:
    """One topic with few partitions is read without a pause, and so without a copy."""
    topics = group.topics
    return (
        topics is None
        or len(topics) > 1
        or any(len(t.partition_indexes) > CHUNK_ITEMS for t in topics)
    )


def _all_committed(offsets: Offsets, call: Call) -> Steps[list[OffsetFetchTopic]]:
    known = call.image.topics
    topics: dict[str, OffsetFetchTopic] = {}
    work = WorkCounter()
    for name, index in offsets:
        if work.fills_chunk():
            yield None
        if name in known and call.authorizer.may_see(name):
            topic = topics.setdefault(name, OffsetFetchTopic(name, known[name].id))
            topic.partition_indexes.append(index)
    return list(topics.values())


def _read(
    wanted: OffsetFetchTopic, offsets: Offsets, unstable: Set[TopicPartition], call: Call
) -> Steps[TopicOffsets]:
    name = wanted.name
    if call.version >= _IDS_SINCE:
        topic = call.image.topics_by_id.get(wanted.topic_id)
        if topic is None:
            return (yield from _without_offsets(wanted, Error.UNKNOWN_TOPIC_ID))
        name = topic.name
    if not call.authorizer.may_see(name):
        return (yield from _without_offsets(wanted, Error.TOPIC_AUTHORIZATION_FAILED))

    def read(index: int) -> PartitionOffset:
        if (name, index) in unstable:
            return PartitionOffset(index, -1, error_code=Error.UNSTABLE_OFFSET_COMMIT)
        stored = offsets.get((name, index), _NO_OFFSET)
        return PartitionOffset(index, stored.offset, stored.leader_epoch, stored.metadata)

    entries: list[PartitionOffset] = []
    for chunk in chunks(wanted.partition_indexes):
        if entries:
            yield None
        entries += map(read, chunk)
    return TopicOffsets(name, wanted.topic_id, entries)


def _group_error(group: OffsetFetchGroup, error: ApiError, call: Call) -> Steps[GroupOffsets]:
    if call.version >= _GROUP_ERROR_SINCE:
        return GroupOffsets(group.group_id, [], error.code)
    # Without the error on each partition, an old client would read "no offset" and reset.
    topics = []
    for topic in group.topics or []:
        topics.append((yield from _without_offsets(topic, error.code)))
        yield None
    return GroupOffsets(group.group_id, topics)


def _without_offsets(wanted: OffsetFetchTopic, error: Error) -> Steps[TopicOffsets]:
    entries = yield from list_in_steps(
        PartitionOffset(index, -1, error_code=error) for index in wanted.partition_indexes
    )
    return TopicOffsets(wanted.name, wanted.topic_id, entries)


def _respond(results: list[GroupOffsets], call: Call) -> OffsetFetchResponse:
    if call.version >= _BATCHED_SINCE:
        return OffsetFetchResponse(groups=results)
    return OffsetFetchResponse(topics=results[0].topics, error_code=results[0].error_code)


def _duplicate_keys(request: OffsetFetchRequest) -> Iterator[Hashable | None]:
    groups = chain([("", request.topics)], ((g.group_id, g.topics) for g in request.groups))
    for group, topics in groups:
        yield group
        for topic in topics or ():
            yield None
            for index in topic.partition_indexes:
                yield group, topic.name, topic.topic_id, index


HANDLER = ApiHandler[OffsetFetchRequest, OffsetFetchResponse](
    handle, error_response, acl=checked_by_handler, duplicate_keys=_duplicate_keys
)

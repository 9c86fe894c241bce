"""OffsetFetch."""

import asyncio
from collections.abc import Mapping, Set

from kbroker.api.call import Call
from kbroker.group_coordinator.commit_rules import check_read
from kbroker.group_coordinator.offsets import TopicPartition
from kbroker.group_coordinator.records import StoredOffset
from kbroker.protocol.errors import Error, RefusalError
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

_GROUP_ERROR_SINCE = 2
_BATCHED_SINCE = 8
_IDS_SINCE = 10
_LISTED_LAST = Error.UNKNOWN_TOPIC_ID, Error.TOPIC_AUTHORIZATION_FAILED
_NO_OFFSET = StoredOffset()


def handle(
    request: OffsetFetchRequest, call: Call
) -> OffsetFetchResponse | asyncio.Future[OffsetFetchResponse]:
    results = []
    shards = []
    for group in _groups(request, call):
        try:
            call.access.require(Operation.DESCRIBE, Resource.GROUP, group.group_id)
            shard = call.services.groups.shard_of(group.group_id)
            check_read(shard.groups.get(group.group_id), group.member_id, group.member_epoch)
        except RefusalError as refusal:
            results.append(_refused(group, refusal, call))
            continue
        shards.append(shard)
        offsets = shard.offsets.of(group.group_id)
        wanted = _all_committed(offsets, call) if group.topics is None else group.topics
        unstable = (
            shard.offsets.pending_of(group.group_id) if request.require_stable else frozenset()
        )
        topics = [_read(topic, offsets, unstable, call) for topic in wanted]
        topics.sort(key=lambda t: any(p.error_code in _LISTED_LAST for p in t.partitions))
        results.append(GroupOffsets(group.group_id, topics))
    return reply_after_all([shard.log for shard in shards], _respond(results, call))


def refuse(request: OffsetFetchRequest, refusal: RefusalError, call: Call) -> OffsetFetchResponse:
    return _respond([_refused(group, refusal, call) for group in _groups(request, call)], call)


def _groups(request: OffsetFetchRequest, call: Call) -> list[OffsetFetchGroup]:
    if call.version >= _BATCHED_SINCE:
        return request.groups
    return [OffsetFetchGroup(request.group_id, topics=request.topics)]


def _all_committed(
    offsets: Mapping[TopicPartition, StoredOffset], call: Call
) -> list[OffsetFetchTopic]:
    known = call.services.image.topics
    topics: dict[str, OffsetFetchTopic] = {}
    for name, index in offsets:
        if name in known and call.access.may_see(name):
            topic = topics.setdefault(name, OffsetFetchTopic(name, known[name].id))
            topic.partition_indexes.append(index)
    return list(topics.values())


def _read(
    wanted: OffsetFetchTopic,
    offsets: Mapping[TopicPartition, StoredOffset],
    unstable: Set[TopicPartition],
    call: Call,
) -> TopicOffsets:
    name = wanted.name
    if call.version >= _IDS_SINCE:
        topic = call.services.image.topics_by_id.get(wanted.topic_id)
        if topic is None:
            return _without_offsets(wanted, Error.UNKNOWN_TOPIC_ID)
        name = topic.name
    if not call.access.may_see(name):
        return _without_offsets(wanted, Error.TOPIC_AUTHORIZATION_FAILED)
    entries = []
    for index in wanted.partition_indexes:
        if (name, index) in unstable:
            entries.append(PartitionOffset(index, -1, error_code=Error.UNSTABLE_OFFSET_COMMIT))
            continue
        stored = offsets.get((name, index), _NO_OFFSET)
        entries.append(PartitionOffset(index, stored.offset, stored.leader_epoch, stored.metadata))
    return TopicOffsets(name, wanted.topic_id, entries)


def _refused(group: OffsetFetchGroup, refusal: RefusalError, call: Call) -> GroupOffsets:
    if call.version >= _GROUP_ERROR_SINCE:
        return GroupOffsets(group.group_id, [], refusal.code)
    # Without it on each partition, an old client would read "no offset" and reset.
    topics = [_without_offsets(topic, refusal.code) for topic in group.topics or []]
    return GroupOffsets(group.group_id, topics)


def _without_offsets(wanted: OffsetFetchTopic, error: Error) -> TopicOffsets:
    entries = [PartitionOffset(index, -1, error_code=error) for index in wanted.partition_indexes]
    return TopicOffsets(wanted.name, wanted.topic_id, entries)


def _respond(results: list[GroupOffsets], call: Call) -> OffsetFetchResponse:
    if call.version >= _BATCHED_SINCE:
        return OffsetFetchResponse(groups=results)
    return OffsetFetchResponse(topics=results[0].topics, error_code=results[0].error_code)

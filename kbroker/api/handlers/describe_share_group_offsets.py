"""DescribeShareGroupOffsets shows a share group's start offsets and lag (KIP-932)."""

from collections.abc import Mapping

from kbroker.api.acl_rules import on_group, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.group_coordinator.consumer.member_assignment import PartitionId, by_topic_id
from kbroker.group_coordinator.share.group import ShareGroup
from kbroker.group_coordinator.share.partition_states import lag_of
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsResponse,
    GroupStarts,
    PartitionStart,
    TopicStarts,
    WantedShareGroup,
    WantedStarts,
)
from kbroker.protocol.messages.queue_state import QueueHead
from kbroker.protocol.schema import NO_UUID
from kbroker.security.acls import Operation
from kbroker.system.bulk import chunks, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

_LAG_SINCE = 1
_PARTITIONS_PER_LOOKUP = 500


@in_task
async def handle(
    request: DescribeShareGroupOffsetsRequest, call: Call
) -> DescribeShareGroupOffsetsResponse:
    response = DescribeShareGroupOffsetsResponse()
    pacer = Pacer()
    for wanted in request.groups:
        await pacer.breathe()
        try:
            response.groups.append(await _describe(wanted, call))
        except ApiError as error:
            response.groups.append(_group_error(wanted, error))
    return response


def error_response(
    request: DescribeShareGroupOffsetsRequest, error: ApiError, call: Call
) -> Steps[DescribeShareGroupOffsetsResponse]:
    groups = yield from list_in_steps(_group_error(each, error) for each in request.groups)
    return DescribeShareGroupOffsetsResponse(0, groups)


async def _describe(wanted: WantedShareGroup, call: Call) -> GroupStarts:
    if wanted.topics == []:
        return GroupStarts(wanted.group_id)
    image, shard = call.image, call.groups.shard_of(wanted.group_id)
    group = shard.find(wanted.group_id, ShareGroup)
    heads = dict(group.heads) if group else {}
    await shard.log.committed()
    ends: dict[PartitionId, int] = {}
    if call.version >= _LAG_SINCE:
        # The broker encodes each lookup, and decodes its reply, in one step.
        for chunk in chunks(list(heads), _PARTITIONS_PER_LOOKUP):
            ends |= await call.brokers.high_watermarks(chunk)
    topics = wanted.topics or [
        WantedStarts(topic.name, indexes)
        for topic_id, indexes in by_topic_id(heads)
        if (topic := image.topics_by_id.get(topic_id)) and call.authorizer.may_see(topic.name)
    ]
    pacer, threads = Pacer(), call.threads
    described = []
    for each in topics:
        await pacer.breathe()
        described.append(await paced(_starts_in(each, heads, ends, call), threads, pacer))
    return GroupStarts(wanted.group_id, sorted(described, key=lambda t: t.topic_id == NO_UUID))


def _starts_in(
    wanted: WantedStarts,
    heads: Mapping[PartitionId, QueueHead],
    ends: Mapping[PartitionId, int],
    call: Call,
) -> Steps[TopicStarts]:
    name = wanted.topic_name
    if not call.authorizer.may_see(name):
        error = Error.TOPIC_AUTHORIZATION_FAILED, "This takes the right DESCRIBE on TOPIC."
        denied = [PartitionStart(index, -1, 0, -1, *error) for index in wanted.partitions]
        return TopicStarts(name, NO_UUID, denied)
    topic = call.image.topics.get(name)
    starts = TopicStarts(name, topic.id if topic else NO_UUID)
    for index in wanted.partitions:
        head = heads.get(key := (starts.topic_id, index)) or QueueHead()
        lag = lag_of(head, ends[key]) if key in ends and head.start_offset >= 0 else -1
        starts.partitions.append(PartitionStart(index, head.start_offset, head.leader_epoch, lag))
        yield None
    return starts


def _group_error(wanted: WantedShareGroup, error: ApiError) -> GroupStarts:
    return GroupStarts(wanted.group_id, [], error.code, error.message)


HANDLER = ApiHandler[DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response, lambda r: r.groups, lambda r: r.groups, on_group(Operation.DESCRIBE)
    ),
    duplicate_keys=lambda r: (group.group_id for group in r.groups),
)

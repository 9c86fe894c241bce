"""AlterShareGroupOffsets sets the start offsets of an empty share group (KIP-932)."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, always
from kbroker.group_coordinator.share.partition_states import replace_partition_states
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_share_group_offsets import (
    AlteredStart,
    AlteredStarts,
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsResponse,
)
from kbroker.protocol.schema import NO_UUID
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps

_UNDECIDED = -1


def handle(
    request: AlterShareGroupOffsetsRequest, call: Call
) -> Steps[Outcome[AlterShareGroupOffsetsResponse]]:
    image, shard = call.image, call.groups.shard_of_named(request.group_id)
    shard.log.check_replicas()
    group = shard.share_group(request.group_id, create=True)
    group.require_empty()
    response, starts = AlterShareGroupOffsetsResponse(), {}
    for wanted in request.topics:
        yield None
        name = wanted.topic_name
        topic = image.topics.get(name) if call.authorizer.may_see(name) else None
        response.responses.append(altered := AlteredStarts(name, topic.id if topic else NO_UUID))
        for each in wanted.partitions:
            yield None
            index = each.partition_index
            try:
                call.require(Operation.READ, Resource.TOPIC, name)
                if topic is None or not 0 <= index < len(topic.partitions):
                    raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition.")
                if each.start_offset < _UNDECIDED:
                    raise ApiError(Error.INVALID_REQUEST, "The offset is negative.")
                starts[altered.topic_id, index] = each.start_offset
                altered.partitions.append(AlteredStart(index))
            except ApiError as error:
                altered.partitions.append(AlteredStart(index, error.code, error.message))
    yield from replace_partition_states(group, starts.__contains__, starts)
    return call.defer(shard.log.reply(response))


def error_response(
    request: AlterShareGroupOffsetsRequest, error: ApiError, call: Call
) -> AlterShareGroupOffsetsResponse:
    return AlterShareGroupOffsetsResponse(0, error.code, error.message or error.code.name)


HANDLER = ApiHandler[AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse](
    handle, error_response, acl=on_group(Operation.READ), is_audited=always
)

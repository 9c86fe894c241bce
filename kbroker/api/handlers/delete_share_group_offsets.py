"""DeleteShareGroupOffsets deletes an empty share group's state in some topics (KIP-932)."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, always
from kbroker.group_coordinator.share.partition_states import replace_partition_states
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_share_group_offsets import (
    DeletedStarts,
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse,
)
from kbroker.protocol.schema import NO_UUID
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps


def handle(
    request: DeleteShareGroupOffsetsRequest, call: Call
) -> Steps[Outcome[DeleteShareGroupOffsetsResponse]]:
    shard = call.groups.shard_of_named(request.group_id)
    shard.log.check_replicas()
    group = shard.share_group(request.group_id)
    group.require_empty()
    response, read, deleted = DeleteShareGroupOffsetsResponse(), {k[0] for k in group.heads}, set()
    for name in (each.topic_name for each in request.topics):
        yield None
        try:
            call.require(Operation.READ, Resource.TOPIC, name)
            if (topic := call.image.topics.get(name)) is None or topic.id not in read:
                raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, "The group does not read it.")
            deleted.add(topic.id)
            response.responses.append(DeletedStarts(name, topic.id))
        except ApiError as error:
            response.responses.append(DeletedStarts(name, NO_UUID, error.code, error.message))
    response.responses.sort(key=lambda each: bool(each.error_code))  # As in Kafka.
    yield from replace_partition_states(group, lambda key: key[0] in deleted, {})
    return call.defer(shard.log.reply(response))


def error_response(
    request: DeleteShareGroupOffsetsRequest, error: ApiError, call: Call
) -> DeleteShareGroupOffsetsResponse:
    return DeleteShareGroupOffsetsResponse(0, error.code, error.message or error.code.name)


HANDLER = ApiHandler[DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse](
    handle, error_response, acl=on_group(Operation.DELETE), is_audited=always
)

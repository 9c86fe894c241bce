"""DeleteShareGroupOffsets."""

import asyncio

from kbroker.api.call import Call
from kbroker.group_coordinator.share.partition_states import replace_queues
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
) -> Steps[DeleteShareGroupOffsetsResponse | asyncio.Future[DeleteShareGroupOffsetsResponse]]:
    shard = call.services.groups.shard_of_named(request.group_id)
    shard.log.check_replicas()
    group = shard.share_group(request.group_id)
    group.require_empty()
    response, read, doomed = DeleteShareGroupOffsetsResponse(), {k[0] for k in group.heads}, set()
    for name in (each.topic_name for each in request.topics):
        yield None
        try:
            call.authorizer.require(Operation.READ, Resource.TOPIC, name)
            if (topic := call.services.image.topics.get(name)) is None or topic.id not in read:
                raise ApiError(Error.UNKNOWN_TOPIC_OR_PARTITION, "The group does not read it.")
            doomed.add(topic.id)
            response.responses.append(DeletedStarts(name, topic.id))
        except ApiError as refusal:
            response.responses.append(DeletedStarts(name, NO_UUID, refusal.code, refusal.message))
    response.responses.sort(key=lambda each: bool(each.error_code))  # As in Kafka.
    yield from replace_queues(group, lambda key: key[0] in doomed, {})
    return shard.log.reply(response)


def refuse(
    request: DeleteShareGroupOffsetsRequest, refusal: ApiError, call: Call
) -> DeleteShareGroupOffsetsResponse:
    return DeleteShareGroupOffsetsResponse(0, refusal.code, refusal.message or refusal.code.name)

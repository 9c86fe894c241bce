"""ShareGroupHeartbeat."""

import asyncio

from kbroker.api.call import Call
from kbroker.api.share_requests import check_member_id
from kbroker.config.value_types import trim
from kbroker.group_coordinator.consumer.heartbeat import JOINING, LEAVING
from kbroker.group_coordinator.share.heartbeat import heartbeat
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)


def handle(
    request: ShareGroupHeartbeatRequest, call: Call
) -> ShareGroupHeartbeatResponse | asyncio.Future[ShareGroupHeartbeatResponse]:
    check_member_id(request.member_id)
    if fault := _fault_in(request):
        raise ApiError(Error.INVALID_REQUEST, fault)
    shard = call.services.groups.shard_of(request.group_id)
    group = shard.share_group(request.group_id, create=request.member_epoch == JOINING)
    return shard.log.reply(heartbeat(group, request, call.client))


def refuse(
    request: ShareGroupHeartbeatRequest, refusal: ApiError, call: Call
) -> ShareGroupHeartbeatResponse:
    return ShareGroupHeartbeatResponse(error_code=refusal.code, error_message=refusal.message)


def _fault_in(request: ShareGroupHeartbeatRequest) -> str | None:
    names = request.group_id, request.member_id, request.rack_id
    if any(name is not None and not trim(name) for name in names):
        return "The group, member and rack ids may not be empty."
    if request.member_epoch < LEAVING:
        return "A member's epoch is negative only to leave, and then it is -1."
    if request.member_epoch == JOINING and not request.subscribed_topic_names:
        return "A member that joins needs topic names."
    return None

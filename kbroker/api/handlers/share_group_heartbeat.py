"""ShareGroupHeartbeat lets a member join, stay in and leave a share group (KIP-932)."""

from kbroker.api.acl_rules import check_subscription
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.api.share_requests import check_member_id
from kbroker.config.value_types import trim
from kbroker.group_coordinator.consumer.heartbeat import JOINING, LEAVING
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps


def handle(request: ShareGroupHeartbeatRequest, call: Call) -> Outcome[ShareGroupHeartbeatResponse]:
    check_member_id(request.member_id)
    if fault := _fault_in(request):
        raise ApiError(Error.INVALID_REQUEST, fault)
    shard = call.groups.shard_of(request.group_id)
    group = shard.share_group(request.group_id, create=request.member_epoch == JOINING)
    return call.defer(shard.log.reply(group.share_heartbeat(request, call.client)))


def _fault_in(request: ShareGroupHeartbeatRequest) -> str | None:
    names = request.group_id, request.member_id, request.rack_id
    if any(name is not None and not trim(name) for name in names):
        return "The group, member and rack ids may not be empty."
    if request.member_epoch < LEAVING:
        return "A member's epoch is negative only to leave, and then it is -1."
    if request.member_epoch == JOINING and not request.subscribed_topic_names:
        return "A member that joins needs topic names."
    return None


def _authorize(request: ShareGroupHeartbeatRequest, call: Call) -> Steps[None]:
    call.require(Operation.READ, Resource.GROUP, request.group_id)
    yield from check_subscription(request.subscribed_topic_names, call)


HANDLER = ApiHandler[ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse](
    handle, code_and_message(ShareGroupHeartbeatResponse), acl=_authorize
)

"""ConsumerGroupHeartbeat lets a member join, stay in and leave a consumer group (KIP-848)."""

from kbroker.api.acl_rules import check_subscription
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.config.value_types import trim
from kbroker.group_coordinator.consumer.heartbeat import JOINING, UNCHANGED_TIMEOUT
from kbroker.group_coordinator.consumer.metadata import STATIC_LEAVING
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.ids import id_text, new_id
from kbroker.system.steps import Steps

_OWN_MEMBER_ID_SINCE = 1


def handle(
    request: ConsumerGroupHeartbeatRequest, call: Call
) -> Outcome[ConsumerGroupHeartbeatResponse]:
    if request.member_epoch == JOINING and call.version < _OWN_MEMBER_ID_SINCE:
        request.member_id = request.member_id or id_text(new_id())
    if fault := _fault_in(request, call.version):
        raise ApiError(Error.INVALID_REQUEST, fault)
    offered = call.config.consumer_assignors
    if request.server_assignor not in (None, *offered):
        raise ApiError(Error.UNSUPPORTED_ASSIGNOR, f"The assignors are {', '.join(offered)}.")
    return call.defer(
        call.groups.consumer_group_heartbeat(request, call.client, call.authorizer.may_see)
    )


def _fault_in(request: ConsumerGroupHeartbeatRequest, version: int) -> str | None:
    names = [request.group_id, request.instance_id, request.rack_id]
    if version >= _OWN_MEMBER_ID_SINCE or request.member_epoch not in (JOINING, STATIC_LEAVING):
        names.append(request.member_id)
    if any(name is not None and not trim(name) for name in names):
        return "The group, member, instance and rack ids may not be empty."
    if request.member_epoch < STATIC_LEAVING or (
        request.member_epoch == STATIC_LEAVING and not request.instance_id
    ):
        return "A member's epoch is negative only to leave, and -2 only with an instance id."
    if request.member_epoch != JOINING:
        return None
    if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT or request.topic_partitions != []:
        return "A member that joins needs a rebalance timeout and an empty list of partitions."
    if request.subscribed_topic_names is None and request.subscribed_topic_regex is None:
        return "A member that joins needs topic names or a regular expression."
    return None


def _authorize(request: ConsumerGroupHeartbeatRequest, call: Call) -> Steps[None]:
    call.require(Operation.READ, Resource.GROUP, request.group_id)
    yield from check_subscription(request.subscribed_topic_names, call)


HANDLER = ApiHandler[ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse](
    handle, code_and_message(ConsumerGroupHeartbeatResponse), acl=_authorize
)

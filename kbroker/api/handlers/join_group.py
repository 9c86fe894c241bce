"""JoinGroup."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.group_coordinator.classic.join import join
from kbroker.group_coordinator.classic.members import failed_join
from kbroker.group_coordinator.consumer import classic_members
from kbroker.group_coordinator.consumer.group import ConsumerGroup, Found
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.security.acls import Operation
from kbroker.security.authorizer import DENIALS


def handle(
    request: JoinGroupRequest, call: Call
) -> JoinGroupResponse | Awaitable[JoinGroupResponse]:
    config = call.config
    if not request.group_id:
        raise ApiError(Error.INVALID_GROUP_ID)
    timeout_ms = request.session_timeout_ms
    if not config.min_session_timeout_ms <= timeout_ms <= config.max_session_timeout_ms:
        raise ApiError(Error.INVALID_SESSION_TIMEOUT)
    if call.version == 0:
        request.rebalance_timeout_ms = timeout_ms
    return call.groups.with_matches(
        request.group_id, None, call.authorizer.may_see, partial(_join, request, call)
    )


def _join(
    request: JoinGroupRequest, call: Call, found: Found
) -> JoinGroupResponse | asyncio.Future[JoinGroupResponse]:
    shard = call.groups.shard_of(request.group_id)
    if request.group_id in shard.share_groups:
        return failed_join(Error.INCONSISTENT_GROUP_PROTOCOL, "")
    group = shard.group_to_join(request.group_id, create=not request.member_id)
    if isinstance(group, ConsumerGroup):
        with group.using(found):
            try:
                response = classic_members.join(group, request, call.version, call.client)
            except ApiError as error:
                response = failed_join(error.code, "")  # Here, Kafka does not echo the id.
            return shard.log.reply(response)
    return shard.park(partial(join, group, request, call.version, call.client))


def error_response(request: JoinGroupRequest, error: ApiError, call: Call) -> JoinGroupResponse:
    return failed_join(error.code, "" if error.code in DENIALS else request.member_id)


HANDLER = ApiHandler[JoinGroupRequest, JoinGroupResponse](
    handle, error_response, acl=on_group(Operation.READ)
)

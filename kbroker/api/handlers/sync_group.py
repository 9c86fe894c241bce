"""SyncGroup."""

import asyncio
from functools import partial

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.group_coordinator.classic.requests import sync
from kbroker.group_coordinator.consumer import classic_members
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.security.acls import Operation

_PROTOCOL_REQUIRED_SINCE = 5


def handle(
    request: SyncGroupRequest, call: Call
) -> SyncGroupResponse | asyncio.Future[SyncGroupResponse]:
    lacks_protocol = request.protocol_type is None or request.protocol_name is None
    if lacks_protocol and call.version >= _PROTOCOL_REQUIRED_SINCE:
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    shard = call.groups.shard_of_named(request.group_id)
    group = shard.group_of_member(request.group_id)
    if isinstance(group, ConsumerGroup):
        return shard.log.reply(classic_members.sync(group, request))
    return shard.park(partial(sync, group, request))


HANDLER = ApiHandler[SyncGroupRequest, SyncGroupResponse](
    handle, code_only(SyncGroupResponse), acl=on_group(Operation.READ)
)

"""LeaveGroup."""

import asyncio

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.group_coordinator.classic.requests import leave
from kbroker.group_coordinator.consumer import classic_members
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    LeavingMember,
    LeftMember,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import chunks
from kbroker.system.steps import Steps

_BATCHED_SINCE = 3
_MEMBERS_PER_STEP = 32


def handle(
    request: LeaveGroupRequest, call: Call
) -> Steps[LeaveGroupResponse | asyncio.Future[LeaveGroupResponse]]:
    is_batched = call.version >= _BATCHED_SINCE
    leaving = request.members if is_batched else [LeavingMember(request.member_id)]
    shard = call.groups.shard_of_named(request.group_id)
    errors: list[Error] = []
    for chunk in map(list, chunks(leaving, _MEMBERS_PER_STEP)):
        if errors:
            yield None
        group = shard.groups.get(request.group_id)  # A leave can change the group's protocol.
        if isinstance(group, ConsumerGroup):
            errors += classic_members.leave(group, chunk)
        else:
            errors += leave(group, chunk) if group else [Error.UNKNOWN_MEMBER_ID] * len(chunk)
    if not is_batched:
        return shard.log.reply(LeaveGroupResponse(error_code=errors[0]))
    members = [
        LeftMember(each.member_id, each.group_instance_id, error)
        for each, error in zip(leaving, errors, strict=True)
    ]
    return shard.log.reply(LeaveGroupResponse(members=members))


HANDLER = ApiHandler[LeaveGroupRequest, LeaveGroupResponse](
    handle, code_only(LeaveGroupResponse), acl=on_group(Operation.READ)
)

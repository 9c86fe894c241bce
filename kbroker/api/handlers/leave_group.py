"""LeaveGroup removes members from a group, at their own request or an admin tool's (KIP-345)."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_only
from kbroker.protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    LeavingMember,
    LeftMember,
)
from kbroker.security.acls import Operation
from kbroker.system.steps import Steps

_BATCHED_SINCE = 3


def handle(request: LeaveGroupRequest, call: Call) -> Steps[Outcome[LeaveGroupResponse]]:
    is_batched = call.version >= _BATCHED_SINCE
    leaving = request.members if is_batched else [LeavingMember(request.member_id)]
    shard = call.groups.shard_of_named(request.group_id)
    errors = yield from shard.leave(request.group_id, leaving)
    if not is_batched:
        return call.defer(shard.log.reply(LeaveGroupResponse(error_code=errors[0])))
    members = [
        LeftMember(each.member_id, each.group_instance_id, error)
        for each, error in zip(leaving, errors, strict=True)
    ]
    return call.defer(shard.log.reply(LeaveGroupResponse(members=members)))


HANDLER = ApiHandler[LeaveGroupRequest, LeaveGroupResponse](
    handle, code_only(LeaveGroupResponse), acl=on_group(Operation.READ)
)

"""Heartbeat keeps a classic member's session alive. It reveals no stored state, so never waits."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from kbroker.security.acls import Operation


def handle(request: HeartbeatRequest, call: Call) -> HeartbeatResponse:
    group = call.groups.group_of_member(request.group_id)
    group.heartbeat(request.member_id, request.group_instance_id, request.generation_id)
    return HeartbeatResponse()


HANDLER = ApiHandler[HeartbeatRequest, HeartbeatResponse](
    handle, code_only(HeartbeatResponse), acl=on_group(Operation.READ)
)

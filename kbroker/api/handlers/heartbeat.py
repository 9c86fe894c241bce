"""Heartbeat. It reveals nothing that is stored, so it never waits for a sync."""

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.group_coordinator.classic.requests import heartbeat
from kbroker.group_coordinator.consumer import classic_members
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse
from kbroker.security.acls import Operation


def handle(request: HeartbeatRequest, call: Call) -> HeartbeatResponse:
    group = call.groups.shard_of_named(request.group_id).group_of_member(request.group_id)
    member = request.member_id, request.group_instance_id, request.generation_id
    if isinstance(group, ConsumerGroup):
        classic_members.heartbeat(group, *member)
    else:
        heartbeat(group, *member)
    return HeartbeatResponse()


HANDLER = ApiHandler[HeartbeatRequest, HeartbeatResponse](
    handle, code_only(HeartbeatResponse), acl=on_group(Operation.READ)
)

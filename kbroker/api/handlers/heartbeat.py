"""Heartbeat. It reveals nothing that is stored, so it never waits for a sync."""

from kbroker.api.call import Call
from kbroker.group_coordinator.classic.requests import heartbeat
from kbroker.group_coordinator.consumer import classic_members
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse


def handle(request: HeartbeatRequest, call: Call) -> HeartbeatResponse:
    group = call.services.groups.shard_of_named(request.group_id).group_of_member(request.group_id)
    member = request.member_id, request.group_instance_id, request.generation_id
    if isinstance(group, ConsumerGroup):
        classic_members.heartbeat(group, *member)
    else:
        heartbeat(group, *member)
    return HeartbeatResponse()


def refuse(request: HeartbeatRequest, refusal: ApiError, call: Call) -> HeartbeatResponse:
    return HeartbeatResponse(error_code=refusal.code)

"""ConsumerGroupHeartbeat: the one request with which a KIP-848 member joins, stays and leaves."""

from kbroker.group_coordinator.consumer import membership
from kbroker.group_coordinator.consumer.group import AWAY, ConsumerGroup, ConsumerMember
from kbroker.group_coordinator.consumer.member_assignment import (
    MemberAssignment,
    MemberState,
    PartitionId,
    by_topic_id,
)
from kbroker.group_coordinator.consumer.records import CurrentAssignmentKey, MemberMetadata
from kbroker.group_coordinator.host import ClientInfo
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    PartitionsOfTopic,
)

JOINING, LEAVING = 0, -1
UNCHANGED_TIMEOUT = -1
# A newcomer asks again this soon if its partitions are being computed in the background.
NEWCOMER_INTERVAL_MS = 500


def heartbeat(
    group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest, client: ClientInfo
) -> ConsumerGroupHeartbeatResponse:
    if request.member_epoch in (LEAVING, AWAY):
        _leave(group, request)
        return ConsumerGroupHeartbeatResponse(
            member_id=request.member_id, member_epoch=request.member_epoch
        )
    known = known_member(group, request)
    before = known.holding if known else None
    profile = _updated(known.profile if known else MemberMetadata(), request, client)
    member = membership.update(group, request.member_id, profile, _owned(request))
    response = ConsumerGroupHeartbeatResponse(
        member_id=member.id,
        member_epoch=member.holding.epoch,
        heartbeat_interval_ms=group.host.group_config(group.id).heartbeat_interval_ms,
    )
    if before is None and group.is_assigning:
        response.heartbeat_interval_ms = min(response.heartbeat_interval_ms, NEWCOMER_INTERVAL_MS)
    assigned = member.holding.assigned.keys()
    if (
        before is None
        or _is_full(request)
        or (before is not member.holding and assigned != before.assigned.keys())
    ):
        response.assignment = Assignment([PartitionsOfTopic(*t) for t in by_topic_id(assigned)])
    return response


def known_member(
    group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest
) -> ConsumerMember | None:
    """Refuses a wrong identity or epoch."""
    membership.require_room(group, request.member_id, request.instance_id)
    if request.member_epoch == JOINING:
        static = group.static_members.get(request.instance_id or "")
        if static is None:
            return group.members.get(request.member_id)
        is_free = static.holding.epoch == AWAY or static.profile.classic
        if static.id != request.member_id and not is_free:
            message = "The member with this instance id has not left."
            raise ApiError(Error.UNRELEASED_INSTANCE_ID, message)
        return static
    member = group.require(request.member_id, request.instance_id)
    holding = member.holding
    # The reply that raised its epoch may have been lost. That is harmless if it owns no more.
    missed_reply = (
        request.member_epoch == holding.previous_epoch < holding.epoch
        and (owned := _owned(request)) is not None
        and owned <= holding.assigned.keys()
    )
    if request.member_epoch != holding.epoch and not missed_reply:
        message = (
            f"The member is at epoch {holding.epoch}. It must give up its partitions and rejoin."
        )
        raise ApiError(Error.FENCED_MEMBER_EPOCH, message)
    return member


def _owned(request: ConsumerGroupHeartbeatRequest) -> set[PartitionId] | None:
    if request.topic_partitions is None:
        return None
    return {(t.topic_id, index) for t in request.topic_partitions for index in t.partitions}


def _updated(
    profile: MemberMetadata, request: ConsumerGroupHeartbeatRequest, client: ClientInfo
) -> MemberMetadata:
    names, timeout_ms = request.subscribed_topic_names, request.rebalance_timeout_ms
    pattern = request.subscribed_topic_regex
    return MemberMetadata(
        request.instance_id or profile.instance_id,
        request.rack_id or profile.rack_id,
        *client,
        profile.topic_names if names is None else sorted(set(names)),
        profile.topic_pattern if pattern is None else pattern,
        profile.rebalance_timeout_ms if timeout_ms == UNCHANGED_TIMEOUT else timeout_ms,
        request.server_assignor or profile.assignor,
    )


def _is_full(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A client sends every field when it joins, and after an error that may have lost a reply."""
    return (
        request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
        and request.topic_partitions is not None
        and (request.subscribed_topic_names, request.subscribed_topic_regex) != (None, None)
    )


def _leave(group: ConsumerGroup, request: ConsumerGroupHeartbeatRequest) -> None:
    member = group.require(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING:
        membership.remove(group, [member], "it left")
        return
    # Whoever returns is a new process, so epochs in which it was given partitions start again.
    assigned = dict.fromkeys(member.holding.assigned, 0)
    away = MemberAssignment(AWAY, member.holding.previous_epoch, MemberState.STABLE, assigned)
    membership.end_rebalance(group, member)
    group.host.write([(CurrentAssignmentKey(group.id, member.id), away.to_stored())])

"""ConsumerGroupHeartbeat (KIP-848): the one request with which a member joins, stays and leaves."""

from kbroker.group_coordinator.consumer import membership
from kbroker.group_coordinator.consumer.member_assignment import (
    MemberAssignment,
    PartitionId,
    by_topic_id,
)
from kbroker.group_coordinator.consumer.metadata import (
    STATIC_LEAVING,
    ConsumerGroupMetadata,
    ConsumerMember,
)
from kbroker.group_coordinator.consumer_records import MemberMetadata
from kbroker.group_coordinator.group import ClientInfo
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import (
    Assignment,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
    PartitionsOfTopic,
)

JOINING, LEAVING = 0, -1
UNCHANGED_TIMEOUT = -1
# A new member's heartbeat interval while its assignment is computed in the background.
NEW_MEMBER_INTERVAL_MS = 500


def heartbeat(
    group: ConsumerGroupMetadata, request: ConsumerGroupHeartbeatRequest, client: ClientInfo
) -> ConsumerGroupHeartbeatResponse:
    if request.member_epoch in (LEAVING, STATIC_LEAVING):
        _leave(group, request)
        return ConsumerGroupHeartbeatResponse(
            member_id=request.member_id, member_epoch=request.member_epoch
        )
    known = known_member(group, request)
    before = known.current if known else None
    metadata = _updated(known.metadata if known else MemberMetadata(), request, client)
    member = membership.update(group, request.member_id, metadata, _owned(request))
    response = ConsumerGroupHeartbeatResponse(
        member_id=member.id,
        member_epoch=member.current.epoch,
        heartbeat_interval_ms=group.host.group_config(group.id).heartbeat_interval_ms,
    )
    if before is None and group.is_assigning:
        response.heartbeat_interval_ms = min(response.heartbeat_interval_ms, NEW_MEMBER_INTERVAL_MS)
    assigned = member.current.assigned.keys()
    if (
        before is None
        or _is_full(request)
        or (before is not member.current and assigned != before.assigned.keys())
    ):
        response.assignment = Assignment([PartitionsOfTopic(*t) for t in by_topic_id(assigned)])
    return response


def known_member(
    group: ConsumerGroupMetadata, request: ConsumerGroupHeartbeatRequest
) -> ConsumerMember | None:
    """The member that sent the request, if any. Raises `ApiError` for a wrong identity or epoch."""
    membership.check_size(group, request.member_id, request.instance_id)
    if request.member_epoch == JOINING:
        static = group.static_members.get(request.instance_id or "")
        if static is None:
            return group.members.get(request.member_id)
        is_free = static.current.epoch == STATIC_LEAVING or static.metadata.classic
        if static.id != request.member_id and not is_free:
            message = "The member with this instance id has not left."
            raise ApiError(Error.UNRELEASED_INSTANCE_ID, message)
        return static
    member = group.require(request.member_id, request.instance_id)
    current = member.current
    # The reply that raised its epoch may have been lost. That is harmless if it owns no more.
    missed_reply = (
        request.member_epoch == current.previous_epoch < current.epoch
        and (owned := _owned(request)) is not None
        and owned <= current.assigned.keys()
    )
    if request.member_epoch != current.epoch and not missed_reply:
        epoch = current.epoch
        message = f"The member is at epoch {epoch}. It must give up its partitions and rejoin."
        raise ApiError(Error.FENCED_MEMBER_EPOCH, message)
    return member


def _owned(request: ConsumerGroupHeartbeatRequest) -> set[PartitionId] | None:
    if request.topic_partitions is None:
        return None
    return {(t.topic_id, index) for t in request.topic_partitions for index in t.partitions}


def _updated(
    metadata: MemberMetadata, request: ConsumerGroupHeartbeatRequest, client: ClientInfo
) -> MemberMetadata:
    names, timeout_ms = request.subscribed_topic_names, request.rebalance_timeout_ms
    pattern = request.subscribed_topic_regex
    return MemberMetadata(
        request.instance_id or metadata.instance_id,
        request.rack_id or metadata.rack_id,
        *client,
        metadata.topic_names if names is None else sorted(set(names)),
        metadata.topic_pattern if pattern is None else pattern,
        metadata.rebalance_timeout_ms if timeout_ms == UNCHANGED_TIMEOUT else timeout_ms,
        request.server_assignor or metadata.assignor,
    )


def _is_full(request: ConsumerGroupHeartbeatRequest) -> bool:
    """A client sends every field when it joins, and after an error that may have lost a reply."""
    return (
        request.rebalance_timeout_ms != UNCHANGED_TIMEOUT
        and request.topic_partitions is not None
        and (request.subscribed_topic_names, request.subscribed_topic_regex) != (None, None)
    )


def _leave(group: ConsumerGroupMetadata, request: ConsumerGroupHeartbeatRequest) -> None:
    member = group.require(request.member_id, request.instance_id)
    if request.member_epoch == LEAVING:
        membership.remove(group, [member], "it left")
        return
    # The member returns as a new process, so the assignment epochs of its partitions restart.
    assigned = dict.fromkeys(member.current.assigned, 0)
    left = MemberAssignment(STATIC_LEAVING, member.current.previous_epoch, assigned=assigned)
    membership.end_rebalance(group, member)
    group.host.write([group.current_record(member.id, left)])

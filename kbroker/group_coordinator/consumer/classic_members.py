"""Classic members of a KIP-848 group. To them it is a group whose leader is always someone else:
each join is one step of reconciliation, and the generation is the member's own epoch."""

from kbroker.group_coordinator.classic.join import MEMBER_ID_REQUIRED_SINCE
from kbroker.group_coordinator.classic.members import failed_join
from kbroker.group_coordinator.consumer import membership
from kbroker.group_coordinator.consumer.classic_protocol import with_topic_ids, write_assignment
from kbroker.group_coordinator.consumer.group import ConsumerGroup, ConsumerMember
from kbroker.group_coordinator.consumer.member_assignment import MemberState
from kbroker.group_coordinator.consumer.migration import downgrade_if_all_classic
from kbroker.group_coordinator.consumer.records import ClassicMemberMetadata, MemberMetadata
from kbroker.group_coordinator.host import ClientInfo
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_subscription
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.system.ids import id_text, new_id


def join(
    group: ConsumerGroup, request: JoinGroupRequest, version: int, client: ClientInfo
) -> JoinGroupResponse:
    if group.host.config.migration_policy == "disabled":
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    _check_protocols(group, request)
    member_id, instance_id = request.member_id, request.group_instance_id
    if not member_id:
        member_id = id_text(new_id())
        if instance_id is None and version >= MEMBER_ID_REQUIRED_SINCE:
            return failed_join(Error.MEMBER_ID_REQUIRED, member_id)
    elif instance_id is not None:
        group.require(member_id, instance_id)
    try:
        subscription = read_subscription(request.protocols[0].metadata)
    except MalformedError:
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL) from None
    before = group.static_members.get(instance_id or "") or group.members.get(member_id)
    profile = MemberMetadata(
        instance_id or None,
        subscription.rack_id,
        *client,
        sorted(set(subscription.topics)),
        rebalance_timeout_ms=request.rebalance_timeout_ms,
        assignor=before.profile.assignor if before else None,
        classic=ClassicMemberMetadata(request.session_timeout_ms, request.protocols),
    )
    owned = with_topic_ids(subscription.owned, group.host.image)
    group_epoch = group.epoch
    member = membership.update(group, member_id, profile, owned)
    membership.end_rebalance(group, member)
    membership.await_rebalance(group, member)  # Now for its SyncGroup.
    generation = member.holding.epoch
    downgrade_if_all_classic(group, group_epoch)  # It may have replaced the last KIP-848 member.
    return JoinGroupResponse(
        generation_id=generation,
        protocol_type=CONSUMER_PROTOCOL,
        protocol_name=request.protocols[0].name,
        member_id=member_id,
    )


def sync(group: ConsumerGroup, request: SyncGroupRequest) -> SyncGroupResponse:
    member = _current(group, request.member_id, request.group_instance_id, request.generation_id)
    assert member.profile.classic
    protocol, holding = member.profile.classic.protocols[0], member.holding
    if request.protocol_type not in (None, CONSUMER_PROTOCOL):
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    if request.protocol_name not in (None, protocol.name):
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    if holding.epoch < group.target_epoch and holding.progress is not MemberState.REVOKING:
        raise ApiError(Error.REBALANCE_IN_PROGRESS)
    membership.end_rebalance(group, member)
    membership.keep_alive(group, member)
    return SyncGroupResponse(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=write_assignment(holding.assigned, protocol.metadata, group.host.image),
    )


def heartbeat(
    group: ConsumerGroup, member_id: str, instance_id: str | None, generation: int
) -> None:
    member = _current(group, member_id, instance_id, generation)
    membership.keep_alive(group, member)
    holding = member.holding
    has_work = holding.epoch < group.epoch or holding.progress is MemberState.REVOKING
    if holding.progress is MemberState.WAITING and not has_work:
        has_work = all(group.holders.get(key, member) is member for key in member.target)
    if has_work:
        membership.await_rebalance(group, member)
        raise ApiError(Error.REBALANCE_IN_PROGRESS)


def leave(group: ConsumerGroup, leaving: list[LeavingMember]) -> list[Error]:
    """Admin tools remove members of either kind with this."""
    errors = []
    members: dict[ConsumerMember, None] = {}
    for each in leaving:
        static = group.static_members.get(each.group_instance_id or "")
        try:
            member_id = each.member_id or (static.id if static else "")
            members[group.require(member_id, each.group_instance_id)] = None
            errors.append(Error.NONE)
        except ApiError as refusal:
            errors.append(refusal.code)
    if members:
        membership.remove(group, list(members), "it left")
    return errors


def _current(
    group: ConsumerGroup, member_id: str, instance_id: str | None, generation: int
) -> ConsumerMember:
    member = group.require(member_id, instance_id)
    if not member.profile.classic:
        raise ApiError(Error.UNKNOWN_MEMBER_ID)
    if generation != member.holding.epoch:
        raise ApiError(Error.ILLEGAL_GENERATION)
    return member


def _check_protocols(group: ConsumerGroup, request: JoinGroupRequest) -> None:
    """The classic members must share a protocol, for the day that they are alone again."""
    shared = {protocol.name for protocol in request.protocols}
    for member in group.members.values():
        if member.profile.classic:
            shared &= {protocol.name for protocol in member.profile.classic.protocols}
    if request.protocol_type != CONSUMER_PROTOCOL or not shared:
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)

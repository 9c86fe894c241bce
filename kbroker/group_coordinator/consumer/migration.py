"""Converting a live group between the classic protocol and KIP-848, as its members are replaced."""

import logging
from collections import deque
from typing import cast

from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.classic.members import ClassicMember
from kbroker.group_coordinator.consumer.classic_protocol import with_topic_ids, write_assignment
from kbroker.group_coordinator.consumer.group import FIRST_EPOCH, ConsumerGroup, ConsumerMember
from kbroker.group_coordinator.consumer.member_assignment import MemberAssignment, PartitionId
from kbroker.group_coordinator.consumer.records import (
    ClassicMemberMetadata,
    ConsumerKey,
    GroupEpochKey,
    GroupEpochValue,
    MemberMetadata,
    TargetEpochKey,
    TargetEpochValue,
)
from kbroker.group_coordinator.host import AssigningGroupHost, ClientInfo
from kbroker.group_coordinator.records import GroupMetadataKey, GroupRecord, encode_group_record
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_assignment, read_subscription
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.messages.join_group import JoinProtocol
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)


def upgrade(classic: ClassicGroup, host: AssigningGroupHost) -> Steps[ConsumerGroup | None]:
    """Puts a KIP-848 group in its place, whose members hold what they had. Returns None, and
    changes nothing, if the classic group or the topics changed during a pause."""
    before = _converted_facts(classic, host)
    if classic.members and host.config.migration_policy not in ("bidirectional", "upgrade"):
        raise _cannot_upgrade("group.consumer.migration.policy forbids it")
    if classic.members and classic.protocol_type != CONSUMER_PROTOCOL:
        raise _cannot_upgrade("its members are not consumers")
    epoch = max(classic.generation, FIRST_EPOCH) if classic.members else FIRST_EPOCH
    try:
        consumers = yield from _as_consumers(classic, host)
    except MalformedError:
        raise _cannot_upgrade("a member's metadata cannot be read") from None
    group, draft = ConsumerGroup(classic.id, host), BatchDraft()
    draft.add(encode_group_record((GroupMetadataKey(classic.id), None)))

    def add(records: list[GroupRecord]) -> None:
        for key, value in records:
            draft.add(encode_group_record((key, value)))
            group.replay(cast(ConsumerKey, key), value)

    add(
        [
            (GroupEpochKey(group.id), GroupEpochValue(epoch)),
            (TargetEpochKey(group.id), TargetEpochValue(epoch)),
        ]
    )
    while consumers:
        add(group.records_of(consumers.popleft()))
        yield None
    if not host.is_installed(classic) or _converted_facts(classic, host) != before:
        return None
    classic.abandon(Error.REBALANCE_IN_PROGRESS)
    host.write_draft(draft)
    host.install(group)
    if group.members:
        logger.info("group %r moves to the consumer protocol", classic.id)
    return group


def _converted_facts(classic: ClassicGroup, host: AssigningGroupHost) -> object:
    members = [
        (m.id, m.protocols, m.assignment, m.session_timeout_ms, m.rebalance_timeout_ms)
        for m in classic.members
    ]
    return classic.generation, classic.protocol_type, host.image.topics_version, members


def can_downgrade(group: ConsumerGroup) -> bool:
    config = group.host.config
    return (
        config.migration_policy in ("bidirectional", "downgrade")
        and 0 < len(group.members) <= config.max_group_size
        and all(member.profile.classic for member in group.members.values())
    )


def downgrade_if_all_classic(group: ConsumerGroup, generation: int) -> None:
    """Members that are not at `generation` are fenced, and cannot commit what they have read."""
    if not can_downgrade(group):
        return
    host, members = group.host, list(group.members.values())
    is_settled = group.epoch == generation and group.state == "Stable"
    classic = ClassicGroup(group.id, host)
    for member in members:
        group.cancel_timers(member)
    classic.adopt(CONSUMER_PROTOCOL, generation, [_as_classic(each, host) for each in members])
    if not is_settled:
        classic.members.leader_id = None  # Stored so, it shows that a rebalance is still owed.
    host.write([*group.tombstones(), classic.record()])
    host.install(classic)
    logger.info("group %r moves back to the classic protocol", group.id)
    if not is_settled:
        classic.rebalance("its last KIP-848 member left")


def _as_consumers(classic: ClassicGroup, host: AssigningGroupHost) -> Steps[deque[ConsumerMember]]:
    holders: dict[PartitionId, ClassicMember] = {}
    profiles = {}
    for member in classic.members:
        yield None
        subscription = read_subscription(next(iter(member.protocols.values())))
        # During a rebalance, only a cooperative member's own word says what it is still reading.
        for key in with_topic_ids(subscription.owned, host.image):
            holders.setdefault(key, member)
        protocols = [JoinProtocol(*each) for each in member.protocols.items()]
        profiles[member] = MemberMetadata(
            member.instance_id,
            subscription.rack_id,
            *member.client,
            sorted(set(subscription.topics)),
            rebalance_timeout_ms=member.rebalance_timeout_ms,
            classic=ClassicMemberMetadata(member.session_timeout_ms, protocols),
        )
    for member in profiles:
        yield None
        assignment = read_assignment(member.assignment)
        if assignment.user_data:
            raise _cannot_upgrade("its assignor passes data of its own")
        holders |= dict.fromkeys(with_topic_ids(assignment.topics, host.image), member)
    held: dict[ClassicMember, dict[PartitionId, int]] = {member: {} for member in profiles}
    epoch, work = classic.generation, WorkCounter()
    for key, member in holders.items():
        held[member][key] = epoch
        if work.fills_chunk():
            yield None
    consumers: deque[ConsumerMember] = deque()
    for member, profile in profiles.items():
        holding = MemberAssignment(epoch, epoch, assigned=held[member])
        consumers.append(ConsumerMember(member.id, profile, holding, held[member].keys()))
        yield None
    return consumers


def _as_classic(member: ConsumerMember, host: AssigningGroupHost) -> ClassicMember:
    profile = member.profile
    assert profile.classic
    subscription = profile.classic.protocols[0].metadata
    return ClassicMember(
        member.id,
        profile.instance_id,
        ClientInfo(profile.client_id, profile.client_host),
        profile.classic.session_timeout_ms,
        profile.rebalance_timeout_ms,
        {protocol.name: protocol.metadata for protocol in profile.classic.protocols},
        write_assignment(member.holding.assigned, subscription, host.image),
    )


def _cannot_upgrade(reason: str) -> ApiError:
    message = f"This is a classic group that cannot move to the consumer protocol: {reason}."
    return ApiError(Error.GROUP_ID_NOT_FOUND, message)

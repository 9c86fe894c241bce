"""Online upgrade (KIP-848): a classic group becomes a consumer group while its members run."""

import logging
from collections import deque

from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.consumer.classic_protocol import with_topic_ids
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.consumer.member_assignment import MemberAssignment, PartitionId
from kbroker.group_coordinator.consumer.metadata import FIRST_EPOCH, ConsumerMember
from kbroker.group_coordinator.consumer_records import ClassicMemberMetadata, MemberMetadata
from kbroker.group_coordinator.host import GroupHost
from kbroker.group_coordinator.records import GroupMetadataKey, GroupRecord, encode_group_record
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_assignment, read_subscription
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.messages.join_group import JoinProtocol
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)


def upgrade(classic: ClassicGroup, host: GroupHost) -> Steps[ConsumerGroup | None]:
    """Replaces the classic group, and keeps its members' assignments. Returns None, and changes
    nothing, if the classic group or the topics changed during a pause."""
    before = _conversion_inputs(classic, host)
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
            group.replay(key, value)

    add([group.epoch_record(epoch, 0), group.target_epoch_record(epoch)])
    while consumers:
        add(group.records_of(consumers.popleft()))
        yield None
    if host.groups.get(classic.id) is not classic or _conversion_inputs(classic, host) != before:
        return None
    classic.abandon(Error.REBALANCE_IN_PROGRESS)
    host.write_draft(draft)
    host.groups[group.id] = group
    if group.members:
        logger.info("group %r moves to the consumer protocol", classic.id)
    return group


def _conversion_inputs(classic: ClassicGroup, host: GroupHost) -> object:
    members = [
        (m.id, m.protocols, m.assignment, m.session_timeout_ms, m.rebalance_timeout_ms)
        for m in classic.members
    ]
    return classic.generation, classic.protocol_type, host.image.topics_version, members


def _as_consumers(classic: ClassicGroup, host: GroupHost) -> Steps[deque[ConsumerMember]]:
    epoch, members = classic.generation, list(classic.members)
    consumers: deque[ConsumerMember] = deque()
    # Each partition's owner, given as the table of that member's assigned partitions.
    owners: dict[PartitionId, dict[PartitionId, int]] = {}
    tables: list[dict[PartitionId, int]] = [{} for _ in members]
    for member, assigned in zip(members, tables, strict=True):
        yield None
        subscription = read_subscription(next(iter(member.protocols.values())))
        # During a rebalance, only a cooperative member's subscription says what it still owns.
        for key in with_topic_ids(subscription.owned, host.image):
            owners.setdefault(key, assigned)
        protocols = [JoinProtocol(*each) for each in member.protocols.items()]
        metadata = MemberMetadata(
            member.instance_id,
            subscription.rack_id,
            *member.client,
            sorted(set(subscription.topics)),
            rebalance_timeout_ms=member.rebalance_timeout_ms,
            classic=ClassicMemberMetadata(member.session_timeout_ms, protocols),
        )
        current = MemberAssignment(epoch, epoch, assigned=assigned)
        consumers.append(ConsumerMember(member.id, metadata, current, assigned.keys()))
    for member, assigned in zip(members, tables, strict=True):
        yield None
        assignment = read_assignment(member.assignment)
        if assignment.user_data:
            raise _cannot_upgrade("its assignor passes data of its own")
        owners |= dict.fromkeys(with_topic_ids(assignment.topics, host.image), assigned)
    work = WorkCounter()
    for key, assigned in owners.items():
        assigned[key] = epoch
        if work.fills_chunk():
            yield None
    return consumers


def _cannot_upgrade(reason: str) -> ApiError:
    message = f"This is a classic group that cannot move to the consumer protocol: {reason}."
    return ApiError(Error.GROUP_ID_NOT_FOUND, message)

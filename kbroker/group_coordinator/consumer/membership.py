"""How members of either protocol join, reconcile in and leave a consumer group (KIP-848)."""

import logging
from collections.abc import Set
from dataclasses import replace
from functools import partial

from kbroker.group_coordinator.consumer.downgrade import can_downgrade, downgrade_if_all_classic
from kbroker.group_coordinator.consumer.member_assignment import (
    MemberState,
    PartitionId,
    reconcile,
    revoke_others,
)
from kbroker.group_coordinator.consumer.metadata import ConsumerGroupMetadata, ConsumerMember
from kbroker.group_coordinator.consumer.target_assignment import (
    changes_assignor,
    check_topics,
    refresh_target,
)
from kbroker.group_coordinator.consumer_records import MemberMetadata, MemberMetadataKey
from kbroker.group_coordinator.records import GroupRecord
from kbroker.protocol.errors import ApiError, Error

logger = logging.getLogger(__name__)


def check_size(group: ConsumerGroupMetadata, member_id: str, instance_id: str | None) -> None:
    is_known = member_id in group.members or instance_id in group.static_members
    if not is_known and len(group.members) >= group.host.config.max_consumer_group_size:
        raise ApiError(Error.GROUP_MAX_SIZE_REACHED, "The group is full.")


def update(
    group: ConsumerGroupMetadata,
    member_id: str,
    metadata: MemberMetadata,
    owned: Set[PartitionId] | None,
) -> ConsumerMember:
    """Stores the member's metadata, and takes one step of reconciliation. A static member under a
    new id takes over from the old one."""
    check_size(group, member_id, metadata.instance_id)
    before = group.member_or_predecessor(member_id, metadata.instance_id)
    records: list[GroupRecord] = []
    if before and before.id != member_id:
        if member_id in group.members:
            raise ApiError(Error.FENCED_INSTANCE_ID, "Another member has this instance id.")
        group.cancel_timers(before)
        current = replace(before.current, epoch=0, previous_epoch=0)
        successor = ConsumerMember(member_id, metadata, current, before.target)
        records += [*group.tombstones_of(before), *group.records_of(successor)]
    elif not before or metadata != before.metadata:
        records.append((MemberMetadataKey(group.id, member_id), metadata))
    old = before.metadata if before else MemberMetadata()
    has_new_topics = _subscription(metadata) != _subscription(old)
    is_epoch_new = has_new_topics or changes_assignor(group, old.assignor, metadata.assignor)
    if is_epoch_new:
        records.append(group.epoch_record(group.epoch + 1, group.topics_hash))
    group.host.write(records)
    check_topics(group, is_epoch_new=is_epoch_new)
    member = group.members[member_id]
    if before and before is not member:
        before.successor = member
    if is_epoch_new and can_downgrade(group):
        return member  # The classic group that takes over will rebalance.
    refresh_target(group)
    _advance(group, member, owned, has_new_topics)
    keep_alive(group, member)
    return member


def keep_alive(group: ConsumerGroupMetadata, member: ConsumerMember) -> None:
    settings = member.metadata.classic or group.host.group_config(group.id)
    on_expiry = partial(remove, group, [member], "its session timed out")
    group.host.set_timer(group.timer_key("session", member), settings.session_timeout_ms, on_expiry)


def await_rebalance(group: ConsumerGroupMetadata, member: ConsumerMember) -> None:
    """Starts the member's rebalance timeout, unless it is already running."""
    key = group.timer_key("rebalance", member)
    if not group.host.has_timer(key):
        on_expiry = partial(remove, group, [member], "it did not rebalance in time")
        group.host.set_timer(key, member.metadata.rebalance_timeout_ms, on_expiry)


def end_rebalance(group: ConsumerGroupMetadata, member: ConsumerMember) -> None:
    group.host.cancel_timer(group.timer_key("rebalance", member))


def remove(group: ConsumerGroupMetadata, members: list[ConsumerMember], reason: str) -> None:
    records: list[GroupRecord] = []
    for member in members:
        logger.info("member %r is out of group %r: %s", member.id, group.id, reason)
        group.cancel_timers(member)
        records += group.tombstones_of(member)
    records.append(group.epoch_record(group.epoch + 1, group.topics_hash))
    if len(members) == len(group.members):
        records.append(group.target_epoch_record(group.epoch + 1))
    group.host.write(records)
    check_topics(group, is_epoch_new=True)
    downgrade_if_all_classic(group, group.epoch - 1)  # No member has seen the new epoch.


def _advance(
    group: ConsumerGroupMetadata,
    member: ConsumerMember,
    owned: Set[PartitionId] | None,
    has_new_topics: bool,
) -> None:
    target = member.target
    wanted: set[bytes] = set()
    if has_new_topics or group.epoch > group.target_epoch:
        # The target may be older than the member's subscription, which holds from now on.
        topics = group.host.image.topics
        wanted = {topics[name].id for name in group.topics_of(member.metadata) if name in topics}
        target = {key for key in target if key[0] in wanted}
        if member.current.is_stable_at(group.target_epoch):
            target &= member.current.assigned.keys()  # A dropped topic returns with a new target.
    current = reconcile(
        member.current,
        target,
        group.target_epoch,
        owned,
        lambda key: group.owners.get(key, member) is not member,
    )
    if has_new_topics and current.state is MemberState.REVOKING:
        current = revoke_others(current, wanted)
    if current is not member.current:
        group.host.write([group.current_record(member.id, current)])
        end_rebalance(group, member)
    if current.state is MemberState.REVOKING:
        await_rebalance(group, member)


def _subscription(metadata: MemberMetadata) -> tuple[set[str], str]:
    return set(metadata.topic_names), metadata.topic_pattern or ""

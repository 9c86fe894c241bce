"""Members entering, advancing in and leaving a KIP-848 group, whichever protocol they speak."""

import logging
from collections.abc import Set
from dataclasses import replace
from functools import partial

from kbroker.group_coordinator.consumer.group import ConsumerGroup, ConsumerMember
from kbroker.group_coordinator.consumer.member_assignment import (
    MemberState,
    PartitionId,
    reconcile,
    revoke_others,
)
from kbroker.group_coordinator.consumer.migration import can_downgrade, downgrade_if_all_classic
from kbroker.group_coordinator.consumer.records import (
    CurrentAssignmentKey,
    MemberMetadata,
    MemberMetadataKey,
    TargetEpochKey,
    TargetEpochValue,
)
from kbroker.group_coordinator.consumer.target_assignment import (
    changes_assignor,
    check_topics,
    next_epoch_record,
    refresh_target,
)
from kbroker.group_coordinator.records import GroupRecord
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)


def require_room(group: ConsumerGroup, member_id: str, instance_id: str | None) -> None:
    is_known = member_id in group.members or instance_id in group.static_members
    if not is_known and len(group.members) >= group.host.config.max_consumer_group_size:
        raise ApiError(Error.GROUP_MAX_SIZE_REACHED, "The group is full.")


def update(
    group: ConsumerGroup, member_id: str, profile: MemberMetadata, owned: Set[PartitionId] | None
) -> ConsumerMember:
    """Stores what the member says of itself, and moves it one step. A static member under a new
    id takes over from the old one."""
    require_room(group, member_id, profile.instance_id)
    before = group.static_members.get(profile.instance_id or "") or group.members.get(member_id)
    records: list[GroupRecord] = []
    if before and before.id != member_id:
        if member_id in group.members:
            raise ApiError(Error.FENCED_INSTANCE_ID, "Another member has this instance id.")
        group.cancel_timers(before)
        holding = replace(before.holding, epoch=0, previous_epoch=0)
        successor = ConsumerMember(member_id, profile, holding, before.target)
        records += [*group.tombstones_of(before), *group.records_of(successor)]
    elif not before or profile != before.profile:
        records.append((MemberMetadataKey(group.id, member_id), profile))
    old = before.profile if before else MemberMetadata()
    has_new_topics = _subscription(profile) != _subscription(old)
    is_epoch_new = has_new_topics or changes_assignor(group, old.assignor, profile.assignor)
    if is_epoch_new:
        records.append(next_epoch_record(group))
    if records:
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


def keep_alive(group: ConsumerGroup, member: ConsumerMember) -> None:
    settings = member.profile.classic or group.host.group_config(group.id)
    on_expiry = partial(remove, group, [member], "its session timed out")
    group.host.set_timer(group.timer_key("session", member), settings.session_timeout_ms, on_expiry)


def start_timers(group: ConsumerGroup) -> Steps[None]:
    """For a group that was just loaded or converted."""
    for member in list(group.members.values()):
        if group.members.get(member.id) is member:
            keep_alive(group, member)
            if member.holding.progress is MemberState.REVOKING:
                await_rebalance(group, member)
        yield None


def await_rebalance(group: ConsumerGroup, member: ConsumerMember) -> None:
    """Gives the member its rebalance timeout to take its next step, unless that is running."""
    key = group.timer_key("rebalance", member)
    if not group.host.has_timer(key):
        on_expiry = partial(remove, group, [member], "it did not rebalance in time")
        group.host.set_timer(key, member.profile.rebalance_timeout_ms, on_expiry)


def end_rebalance(group: ConsumerGroup, member: ConsumerMember) -> None:
    group.host.cancel_timer(group.timer_key("rebalance", member))


def remove(group: ConsumerGroup, members: list[ConsumerMember], reason: str) -> None:
    records: list[GroupRecord] = []
    for member in members:
        logger.info("member %r is out of group %r: %s", member.id, group.id, reason)
        group.cancel_timers(member)
        records += group.tombstones_of(member)
    records.append(next_epoch_record(group))
    if len(members) == len(group.members):
        emptied = TargetEpochValue(group.epoch + 1)  # Its next member waits for no interval.
        records.append((TargetEpochKey(group.id), emptied))
    group.host.write(records)
    check_topics(group, is_epoch_new=True)
    downgrade_if_all_classic(group, group.epoch - 1)  # No member has seen the new epoch.


def _advance(
    group: ConsumerGroup,
    member: ConsumerMember,
    owned: Set[PartitionId] | None,
    has_new_topics: bool,
) -> None:
    target = member.target
    wanted: set[bytes] = set()
    if has_new_topics or group.epoch > group.target_epoch:
        # The target may be older than the member's subscription, which holds from now on.
        topics = group.host.image.topics
        wanted = {topics[name].id for name in group.topics_of(member.profile) if name in topics}
        target = {key for key in target if key[0] in wanted}
        if (member.holding.epoch, member.holding.progress) == (
            group.target_epoch,
            MemberState.STABLE,
        ):
            target &= member.holding.assigned.keys()  # A dropped topic returns with a new target.
    holding = reconcile(
        member.holding,
        target,
        group.target_epoch,
        owned,
        lambda key: group.holders.get(key, member) is not member,
    )
    if has_new_topics and holding.progress is MemberState.REVOKING:
        holding = revoke_others(holding, wanted)
    if holding is not member.holding:
        group.host.write([(CurrentAssignmentKey(group.id, member.id), holding.to_stored())])
        end_rebalance(group, member)
    if holding.progress is MemberState.REVOKING:
        await_rebalance(group, member)


def _subscription(profile: MemberMetadata) -> tuple[set[str], str]:
    return set(profile.topic_names), profile.topic_pattern or ""

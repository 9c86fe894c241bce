"""A share group's assignment (KIP-932), and the initial state of each newly assigned partition."""

from collections import defaultdict

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.group_coordinator.consumer.target_assignment import (
    MAX_INLINE_COST,
    SUBSCRIPTIONS_PER_COST,
    partition_count,
    topics_hash,
)
from kbroker.group_coordinator.records import GroupRecord, encode_group_record
from kbroker.group_coordinator.share.metadata import ShareGroupMetadata
from kbroker.group_coordinator.share_records import ShareEpochKey, ShareEpochValue, StateHeadKey
from kbroker.protocol.messages.queue_state import QueueHead
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps, unpaced

_PARTITION_COST = 3  # Each may need a record for its initial state.


def refresh_assignments(group: ShareGroupMetadata, *, is_epoch_new: bool) -> None:
    """A large group keeps its assignments until new ones have been computed in the background."""
    if group.assigned_topics_version == group.host.image.topics_version:
        return
    if not group.is_assigning and _is_small(group):
        unpaced(assign(group, is_epoch_new=is_epoch_new))
        return
    if is_epoch_new:
        group.host.write([_next_epoch_record(group, group.stored.topics_hash)])
    if not group.is_assigning:
        group.is_assigning = True
        group.host.run_in_background(assign(group, is_epoch_new=False))


def distribute(subscribers: list[str], partition_count: int, turn: int) -> list[tuple[str, int]]:
    """All partitions get equally many subscribers, and each subscriber gets a partition."""
    sharing = -(-len(subscribers) // partition_count)
    slots = range(sharing * partition_count)
    return [(subscribers[(turn + slot) % len(subscribers)], slot // sharing) for slot in slots]


def _is_small(group: ShareGroupMetadata) -> bool:
    subscriptions = [member.metadata.topic_names for member in group.members.values()]
    if (cost := sum(map(len, subscriptions)) // SUBSCRIPTIONS_PER_COST) > MAX_INLINE_COST:
        return False
    partitions = partition_count(group.host.image, set().union(*subscriptions))
    return cost + _PARTITION_COST * partitions <= MAX_INLINE_COST


def assign(group: ShareGroupMetadata, *, is_epoch_new: bool) -> Steps[None]:
    """Works on the group as it is at the first step. After a change meanwhile, the next heartbeat
    starts it again."""
    image, work = group.host.image, WorkCounter()
    group.assigned_topics_version = image.topics_version  # A change of members resets it.
    topics, reset_count = dict(image.topics), group.reset_count
    members = [(key, member.metadata) for key, member in sorted(group.members.items())]
    subscribers = defaultdict[str, list[str]](list)
    for member_id, metadata in members:
        for name in metadata.topic_names:
            subscribers[name].append(member_id)
        yield None
    hashed = topics_hash(image, subscribers)
    # A partition that was added to a known topic is read from its start, so nothing is skipped.
    known = {topic_id for topic_id, _ in group.heads}
    assignments: dict[str, set[PartitionId]] = {member_id: set() for member_id, _ in members}
    heads: dict[PartitionId, QueueHead] = {}
    draft, turn = BatchDraft(), 0
    for topic in (topics[name] for name in sorted(subscribers) if name in topics):
        start = 0 if topic.id in known else -1
        for member_id, index in distribute(subscribers[topic.name], len(topic.partitions), turn):
            assignments[member_id].add(key := (topic.id, index))
            turn += 1
            if key not in group.heads and key not in heads:
                heads[key] = QueueHead(start_offset=start, end_offset=start)
                draft.add(encode_group_record((StateHeadKey(group.id, *key), heads[key])))
            if work.fills_chunk():
                yield None
    group.is_assigning = False
    # While the group was empty, an admin tool may have set its start offsets.
    is_overtaken = group.reset_count != reset_count
    if group.is_deleted or is_overtaken or any(key[0] not in image.topics_by_id for key in heads):
        group.assigned_topics_version = -1
        return
    group.assignments = assignments
    group.heads |= heads
    group.change_count += 1
    is_epoch_new |= hashed != group.stored.topics_hash
    group.host.write_draft(draft, [_next_epoch_record(group, hashed)] if is_epoch_new else [])


def _next_epoch_record(group: ShareGroupMetadata, hashed: int) -> GroupRecord:
    return ShareEpochKey(group.id), ShareEpochValue(group.stored.epoch + 1, hashed)

"""The target assignment (KIP-848): computing it anew when a group's members or topics change."""

import logging
from collections import Counter
from collections.abc import Iterable

from kbroker.controller.image import MetadataImage
from kbroker.group_coordinator.consumer.assignors import ASSIGNORS, MemberSubscription
from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.group_coordinator.consumer.metadata import ConsumerGroupMetadata, ConsumerMember
from kbroker.group_coordinator.consumer_records import MemberMetadata
from kbroker.group_coordinator.records import encode_group_record
from kbroker.protocol.crc import crc32c
from kbroker.replication.state_log import BatchDraft
from kbroker.system.steps import Steps, unpaced

logger = logging.getLogger(__name__)

# An assignment's cost, in units of what one partition takes: a few microseconds.
MAX_INLINE_COST = 1000
MEMBER_COST, SUBSCRIPTIONS_PER_COST = 10, 4


def check_topics(group: ConsumerGroupMetadata, *, is_epoch_new: bool) -> None:
    """Raises the epoch if the subscribed topics changed, unless this request has raised it."""
    host = group.host
    if group.checked_topics_version != host.image.topics_version:
        group.checked_topics_version = host.image.topics_version
        hashed = topics_hash(host.image, group.subscribed_topics() or ())
        if hashed != group.topics_hash:
            epoch = group.epoch if is_epoch_new else group.epoch + 1
            host.write([group.epoch_record(epoch, hashed)])


def refresh_target(group: ConsumerGroupMetadata) -> None:
    host = group.host
    waited_ms = host.now_ms() - group.target_timestamp
    interval_ms = host.group_config(group.id).assignment_interval_ms
    is_too_soon = group.target_timestamp and 0 <= waited_ms < interval_ms
    if group.epoch <= group.target_epoch or is_too_soon or group.is_assigning:
        return
    if _is_small(group):
        unpaced(_assign(group))
    else:
        group.is_assigning = True
        host.run_in_background(_assign(group))


def _is_small(group: ConsumerGroupMetadata) -> bool:
    if (cost := MEMBER_COST * len(group.members)) > MAX_INLINE_COST:
        return False
    matched = [
        count * len(group.matches[p].names)
        for p, count in group.patterns.items()
        if p in group.matches
    ]
    cost += (group.topic_names.total() + sum(matched)) // SUBSCRIPTIONS_PER_COST
    if cost > MAX_INLINE_COST:
        return False
    names = set(group.topic_names).union(*(each.names for each in group.matches.values()))
    return cost + partition_count(group.host.image, names) <= MAX_INLINE_COST


def partition_count(image: MetadataImage, names: Iterable[str]) -> int:
    return sum(len(image.topics[name].partitions) for name in names if name in image.topics)


def assignor_name(group: ConsumerGroupMetadata) -> str:
    """The assignor that most members ask for."""
    return _most_wanted(group, _votes(group))


def changes_assignor(
    group: ConsumerGroupMetadata, old_vote: str | None, new_vote: str | None
) -> bool:
    if old_vote == new_vote:
        return False
    votes = _votes(group)
    before = _most_wanted(group, votes)
    votes[old_vote] -= 1
    votes[new_vote] += 1
    return _most_wanted(group, votes) != before


def _votes(group: ConsumerGroupMetadata) -> Counter[str | None]:
    return Counter(member.metadata.assignor for member in group.members.values())


def _most_wanted(group: ConsumerGroupMetadata, votes: Counter[str | None]) -> str:
    offered = group.host.config.consumer_assignors
    return max(offered, key=votes.__getitem__)


def _assign(group: ConsumerGroupMetadata) -> Steps[None]:
    """Computes the target for the group as it is at the first step. If the group changes meanwhile,
    its epoch is ahead of this target, and another follows. A target is never dropped for that
    reason, or a group that keeps changing would get none."""
    epoch, assignor = group.epoch, ASSIGNORS[assignor_name(group)]
    topics, matches = dict(group.host.image.topics), dict(group.matches)
    snapshot = [(member, member.metadata, member.target) for member in group.members.values()]
    yield None
    snapshot.sort(key=lambda each: _rank(each[0].id, each[1]))
    subscriptions: dict[tuple[str | None, ...], dict[bytes, int]] = {}
    subscribers = []
    counts: dict[bytes, int] = {}
    for _, metadata, target in snapshot:
        yield None
        key = metadata.topic_pattern, *metadata.topic_names
        if key not in subscriptions:
            matched = matches.get(metadata.topic_pattern or "")
            names = *metadata.topic_names, *(matched.names if matched else ())
            own = {t.id: len(t.partitions) for t in map(topics.get, names) if t}
            subscriptions[key] = own
            counts |= own
        subscribers.append(MemberSubscription(subscriptions[key], target))
    targets = yield from assignor(subscribers, counts)
    while subscriptions:  # Freeing them all in one step would be slow too.
        subscriptions.popitem()
        yield None
    while subscribers:
        subscribers.pop()
        yield None
    changes = []
    for (member, _, target), assigned in zip(snapshot, targets, strict=True):
        if assigned != target:
            record = group.target_record(member.id, assigned)
            changes.append((member, assigned, encode_group_record(record)))
        yield None
    group.is_assigning = False
    # A group that became empty meanwhile already has a later, empty target.
    if not group.is_deleted and group.target_epoch < epoch:
        _install(group, epoch, changes)


def _install(
    group: ConsumerGroupMetadata,
    epoch: int,
    changes: list[tuple[ConsumerMember, set[PartitionId], bytes]],
) -> None:
    """Partitions of a member that has left go to its static successor, or to the next target."""
    draft = BatchDraft()
    for member, assigned, encoded in changes:
        latest = member
        while latest.successor:
            latest = latest.successor
        if group.members.get(latest.id) is latest:
            latest.target = assigned
            if latest is not member:
                encoded = encode_group_record(group.target_record(latest.id, assigned))
            draft.add(encoded)
    logger.info("group %r has a new assignment in epoch %d", group.id, epoch)
    group.host.write_draft(draft, [group.target_epoch_record(epoch, group.host.now_ms())])


def _rank(member_id: str, metadata: MemberMetadata) -> tuple[bool, str]:
    """A static member keeps its rank, and so its range, when it returns under a new id."""
    instance_id = metadata.instance_id
    return instance_id is None, instance_id or member_id


def topics_hash(image: MetadataImage, names: Iterable[str]) -> int:
    topics = [image.topics[name] for name in sorted(names) if name in image.topics]
    return crc32c(b"".join(topic.id + len(topic.partitions).to_bytes(4) for topic in topics))

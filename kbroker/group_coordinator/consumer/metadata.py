"""The state of a consumer group (KIP-848). Its stored part changes only by replaying records.

Each change of members or topics raises the group's epoch. The assignor then computes a target
assignment for that epoch, and each member reconciles with it by itself, heartbeat by heartbeat.
"""

from collections import Counter
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field

from kbroker.group_coordinator.consumer.member_assignment import (
    MemberAssignment,
    PartitionId,
    by_topic_id,
)
from kbroker.group_coordinator.consumer_records import (
    CurrentAssignmentKey,
    CurrentAssignmentValue,
    GroupEpochKey,
    GroupEpochValue,
    MemberMetadata,
    MemberMetadataKey,
    StoredPartitions,
    TargetAssignmentKey,
    TargetAssignmentValue,
    TargetEpochKey,
    TargetEpochValue,
)
from kbroker.group_coordinator.group import Group, ResolvedRegexes, unknown_member
from kbroker.group_coordinator.host import GroupHost
from kbroker.group_coordinator.records import GroupRecord, Key, Value
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL
from kbroker.protocol.errors import ApiError, Error

FIRST_EPOCH = 1  # A member's epoch of 0 means that it is joining.
STATIC_LEAVING = -2  # The epoch of a static member that has left and keeps its partitions.


@dataclass(eq=False, slots=True)
class ConsumerMember:
    id: str
    metadata: MemberMetadata = field(default_factory=MemberMetadata)
    current: MemberAssignment = field(default_factory=MemberAssignment)
    target: Set[PartitionId] = frozenset()
    successor: "ConsumerMember | None" = None  # The same static member, back under a new id.


class ConsumerGroupMetadata(Group):
    type = "consumer"
    protocol_type = CONSUMER_PROTOCOL

    def __init__(self, group_id: str, host: GroupHost) -> None:
        self.id = group_id
        self.host = host
        self.epoch = self.target_epoch = FIRST_EPOCH
        self.topics_hash = 0
        self.target_timestamp = 0
        self.members: dict[str, ConsumerMember] = {}
        self.static_members: dict[str, ConsumerMember] = {}
        self.owners: dict[PartitionId, ConsumerMember] = {}
        # How many members subscribe to each topic name and regular expression.
        self.topic_names: Counter[str] = Counter()
        self.patterns: Counter[str] = Counter()
        # Not stored: each pattern's topics, and the version of the topics that was last hashed.
        self.matches: ResolvedRegexes = {}
        self.checked_topics_version = -1
        self.is_assigning = False  # While a target is computed in the background.
        self.is_deleted = False

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.target_epoch:
            return "Assigning"
        is_stable = all(m.current.is_stable_at(self.target_epoch) for m in self.members.values())
        return "Stable" if is_stable else "Reconciling"

    def require(self, member_id: str, instance_id: str | None = None) -> ConsumerMember:
        known = self.members if instance_id is None else self.static_members
        member = known.get(member_id if instance_id is None else instance_id)
        if member is None:
            raise unknown_member()
        if member.id != member_id:
            raise ApiError(Error.FENCED_INSTANCE_ID, "Another member has this instance id.")
        return member

    def member_or_predecessor(
        self, member_id: str, instance_id: str | None
    ) -> ConsumerMember | None:
        return self.static_members.get(instance_id or "") or self.members.get(member_id)

    def topics_of(self, metadata: MemberMetadata) -> set[str]:
        matches = self.matches.get(metadata.topic_pattern or "")
        return {*metadata.topic_names, *(matches.names if matches else ())}

    def subscribed_topics(self) -> set[str] | None:
        """None while a regular expression has not been resolved."""
        if any(pattern not in self.matches for pattern in self.patterns):
            return None
        return set(self.topic_names).union(*(self.matches[each].names for each in self.patterns))

    @contextmanager
    def using(self, resolved: ResolvedRegexes) -> Iterator[None]:
        """Takes newly resolved patterns, and afterwards keeps only those that are subscribed to."""
        if resolved:
            self.matches |= resolved
            self.checked_topics_version = -1
        try:
            yield
        finally:
            if len(self.matches) > len(self.patterns):
                self.matches = {p: each for p, each in self.matches.items() if p in self.patterns}

    def timer_key(self, purpose: str, member: ConsumerMember) -> tuple[str, ...]:
        return (self.id, self.type, purpose, member.id)

    def cancel_timers(self, member: ConsumerMember) -> None:
        for purpose in ("session", "rebalance"):
            self.host.cancel_timer(self.timer_key(purpose, member))

    def epoch_record(self, epoch: int, topics_hash: int) -> GroupRecord:
        return GroupEpochKey(self.id), GroupEpochValue(epoch, topics_hash)

    def target_epoch_record(self, epoch: int, timestamp: int = 0) -> GroupRecord:
        """Without a timestamp, the next assignment waits for no interval."""
        return TargetEpochKey(self.id), TargetEpochValue(epoch, timestamp)

    def current_record(self, member_id: str, current: MemberAssignment) -> GroupRecord:
        return CurrentAssignmentKey(self.id, member_id), current.to_stored()

    def records_of(self, member: ConsumerMember) -> list[GroupRecord]:
        return [
            (MemberMetadataKey(self.id, member.id), member.metadata),
            self.target_record(member.id, member.target),
            self.current_record(member.id, member.current),
        ]

    def target_record(self, member_id: str, target: Set[PartitionId]) -> GroupRecord:
        topics = [StoredPartitions(*each) for each in by_topic_id(target)]
        return TargetAssignmentKey(self.id, member_id), TargetAssignmentValue(topics)

    def tombstones_of(self, member: ConsumerMember) -> list[GroupRecord]:
        return [
            (key(self.id, member.id), None)
            for key in (CurrentAssignmentKey, TargetAssignmentKey, MemberMetadataKey)
        ]

    def tombstones(self) -> list[GroupRecord]:
        records = [each for member in self.members.values() for each in self.tombstones_of(member)]
        return [*records, (TargetEpochKey(self.id), None), (GroupEpochKey(self.id), None)]

    def replay(self, key: Key, value: Value | None) -> None:
        """After compaction, records come in any order."""
        if isinstance(value, GroupEpochValue):
            self.epoch, self.topics_hash = value.epoch, value.topics_hash
        elif isinstance(value, TargetEpochValue):
            self.target_epoch, self.target_timestamp = value.epoch, value.timestamp
        elif not isinstance(key, MemberMetadataKey | TargetAssignmentKey | CurrentAssignmentKey):
            self.is_deleted |= isinstance(key, GroupEpochKey)
        elif value is not None:
            member = self.members.get(key.member_id) or ConsumerMember(key.member_id)
            self.members[member.id] = member
            if isinstance(value, MemberMetadata):
                self._set_metadata(member, value)
            elif isinstance(value, CurrentAssignmentValue):
                self._set_current(member, MemberAssignment.from_stored(value))
            elif isinstance(value, TargetAssignmentValue):
                member.target = {
                    (t.topic_id, index) for t in value.topics for index in t.partitions
                }
        elif isinstance(key, MemberMetadataKey) and key.member_id in self.members:
            member = self.members.pop(key.member_id)
            self._set_current(member, MemberAssignment())
            self._set_metadata(member, MemberMetadata())

    def _set_metadata(self, member: ConsumerMember, metadata: MemberMetadata) -> None:
        old, member.metadata = member.metadata, metadata
        if old.instance_id is not None and self.static_members.get(old.instance_id) is member:
            del self.static_members[old.instance_id]
        if metadata.instance_id is not None:
            self.static_members[metadata.instance_id] = member
        _recount(self.topic_names, old.topic_names, metadata.topic_names)
        _recount(self.patterns, [old.topic_pattern or ""], [metadata.topic_pattern or ""])
        self.checked_topics_version = -1

    def _set_current(self, member: ConsumerMember, current: MemberAssignment) -> None:
        for key in (*member.current.assigned, *member.current.revoking):
            if self.owners.get(key) is member:
                del self.owners[key]
        member.current = current
        self.owners |= dict.fromkeys((*current.assigned, *current.revoking), member)


def _recount(counts: Counter[str], removed: list[str], added: list[str]) -> None:
    counts.update(filter(None, added))
    for name in filter(None, removed):
        counts[name] -= 1
        if not counts[name]:
            del counts[name]

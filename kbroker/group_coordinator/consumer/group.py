"""A KIP-848 group. All that is stored of it changes only by replaying records.

Each change of members or topics raises the group's epoch. The assignor then computes a target for
that epoch, and each member moves towards its target by itself, heartbeat by heartbeat.
"""

from collections import Counter
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from kbroker.group_coordinator.consumer.member_assignment import (
    MemberAssignment,
    MemberState,
    PartitionId,
    by_topic_id,
)
from kbroker.group_coordinator.consumer.records import (
    ConsumerKey,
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
from kbroker.group_coordinator.host import AssigningGroupHost
from kbroker.group_coordinator.records import GroupRecord, Value
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL
from kbroker.protocol.errors import ApiError, Error

FIRST_EPOCH = 1  # A member's epoch of 0 means that it is joining.
AWAY = -2  # The epoch of a static member that has left, and whose partitions wait for its return.


@dataclass(eq=False, slots=True)
class ConsumerMember:
    id: str
    profile: MemberMetadata = field(default_factory=MemberMetadata)
    holding: MemberAssignment = field(default_factory=MemberAssignment)
    target: Set[PartitionId] = frozenset()
    successor: "ConsumerMember | None" = None  # The same static member, back under a new id.


class ResolvedRegex(NamedTuple):
    topics_version: int
    names: frozenset[str]


Found = dict[str, ResolvedRegex]  # By pattern.


class ConsumerGroup:
    type = "consumer"
    protocol_type = CONSUMER_PROTOCOL

    def __init__(self, group_id: str, host: AssigningGroupHost) -> None:
        self.id = group_id
        self.host = host
        self.epoch = self.target_epoch = FIRST_EPOCH
        self.topics_hash = 0
        self.target_timestamp = 0
        self.members: dict[str, ConsumerMember] = {}
        self.static_members: dict[str, ConsumerMember] = {}
        self.holders: dict[PartitionId, ConsumerMember] = {}
        # How many members subscribe to each.
        self.topic_names: Counter[str] = Counter()
        self.patterns: Counter[str] = Counter()
        # Soft state: the topics that each pattern matched, and those that the hash was checked for.
        self.matches: Found = {}
        self.checked_topics_version = -1
        self.is_assigning = False  # While a target is computed in the background.
        self.is_deleted = False

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.target_epoch:
            return "Assigning"
        settled = self.target_epoch, MemberState.STABLE
        holdings = (member.holding for member in self.members.values())
        return (
            "Stable" if all((h.epoch, h.progress) == settled for h in holdings) else "Reconciling"
        )

    @property
    def is_empty(self) -> bool:
        return not self.members

    def require(self, member_id: str, instance_id: str | None = None) -> ConsumerMember:
        known = self.members if instance_id is None else self.static_members
        member = known.get(member_id if instance_id is None else instance_id)
        if member is None:
            raise ApiError(Error.UNKNOWN_MEMBER_ID, "The group has no such member.")
        if member.id != member_id:
            raise ApiError(Error.FENCED_INSTANCE_ID, "Another member has this instance id.")
        return member

    def topics_of(self, profile: MemberMetadata) -> set[str]:
        matches = self.matches.get(profile.topic_pattern or "")
        return {*profile.topic_names, *(matches.names if matches else ())}

    def subscribed_topics(self) -> set[str] | None:
        """None if there is no telling, since a pattern has not been matched yet."""
        if any(pattern not in self.matches for pattern in self.patterns):
            return None
        return set(self.topic_names).union(*(self.matches[each].names for each in self.patterns))

    @contextmanager
    def using(self, found: Found) -> Iterator[None]:
        """Takes fresh matches, and afterwards keeps those that a member subscribes to."""
        if found:
            self.matches |= found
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

    def records_of(self, member: ConsumerMember) -> list[GroupRecord]:
        return [
            (MemberMetadataKey(self.id, member.id), member.profile),
            self.target_record(member.id, member.target),
            (CurrentAssignmentKey(self.id, member.id), member.holding.to_stored()),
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

    def replay(self, key: ConsumerKey, value: Value | None) -> None:
        """After compaction, records come in any order."""
        if isinstance(value, GroupEpochValue):
            self.epoch, self.topics_hash = value.epoch, value.topics_hash
        elif isinstance(value, TargetEpochValue):
            self.target_epoch, self.target_timestamp = value.epoch, value.timestamp
        elif isinstance(key, GroupEpochKey | TargetEpochKey):
            return
        elif value is not None:
            member = self.members.get(key.member_id) or ConsumerMember(key.member_id)
            self.members[member.id] = member
            if isinstance(value, MemberMetadata):
                self._set_profile(member, value)
            elif isinstance(value, CurrentAssignmentValue):
                self._set_holding(member, MemberAssignment.from_stored(value))
            elif isinstance(value, TargetAssignmentValue):
                member.target = {
                    (t.topic_id, index) for t in value.topics for index in t.partitions
                }
        elif isinstance(key, MemberMetadataKey) and key.member_id in self.members:
            member = self.members.pop(key.member_id)
            self._set_holding(member, MemberAssignment())
            self._set_profile(member, MemberMetadata())

    def _set_profile(self, member: ConsumerMember, profile: MemberMetadata) -> None:
        old, member.profile = member.profile, profile
        if old.instance_id is not None and self.static_members.get(old.instance_id) is member:
            del self.static_members[old.instance_id]
        if profile.instance_id is not None:
            self.static_members[profile.instance_id] = member
        _recount(self.topic_names, old.topic_names, profile.topic_names)
        _recount(self.patterns, [old.topic_pattern or ""], [profile.topic_pattern or ""])
        self.checked_topics_version = -1

    def _set_holding(self, member: ConsumerMember, holding: MemberAssignment) -> None:
        for key in (*member.holding.assigned, *member.holding.revoking):
            if self.holders.get(key) is member:
                del self.holders[key]
        member.holding = holding
        self.holders |= dict.fromkeys((*holding.assigned, *holding.revoking), member)


def _recount(counts: Counter[str], removed: list[str], added: list[str]) -> None:
    counts.update(filter(None, added))
    for name in filter(None, removed):
        counts[name] -= 1
        if not counts[name]:
            del counts[name]

"""Reconciliation (KIP-848): a member's current assignment, and its next step towards the target."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import IntEnum

from kbroker.group_coordinator.consumer_records import CurrentAssignmentValue, StoredPartitions

PartitionId = tuple[bytes, int]  # A topic's id and an index.


class MemberState(IntEnum):
    STABLE = 0
    REVOKING = 1  # The member must confirm the revocation before its epoch moves.
    WAITING = 2  # For partitions that other members have yet to revoke.


@dataclass(frozen=True, slots=True)
class MemberAssignment:
    epoch: int = 0
    previous_epoch: int = -1
    state: MemberState = MemberState.STABLE
    # Each partition with the epoch in which the member was given it.
    assigned: Mapping[PartitionId, int] = field(default_factory=dict)
    revoking: Mapping[PartitionId, int] = field(default_factory=dict)

    def is_stable_at(self, epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == epoch

    @classmethod
    def from_stored(cls, stored: CurrentAssignmentValue) -> "MemberAssignment":
        def with_epochs(topics: list[StoredPartitions]) -> dict[PartitionId, int]:
            return {
                (topic.topic_id, index): topic.epochs[number] if topic.epochs else stored.epoch
                for topic in topics
                for number, index in enumerate(topic.partitions)
            }

        partitions = with_epochs(stored.assigned), with_epochs(stored.revoking)
        return cls(stored.epoch, stored.previous_epoch, MemberState(stored.state), *partitions)

    def to_stored(self) -> CurrentAssignmentValue:
        def with_epochs(epochs: Mapping[PartitionId, int]) -> list[StoredPartitions]:
            return [
                StoredPartitions(topic_id, indexes, [epochs[topic_id, index] for index in indexes])
                for topic_id, indexes in by_topic_id(epochs)
            ]

        partitions = with_epochs(self.assigned), with_epochs(self.revoking)
        return CurrentAssignmentValue(self.epoch, self.previous_epoch, self.state, *partitions)


def by_topic_id(partitions: Iterable[PartitionId]) -> list[tuple[bytes, list[int]]]:
    indexes: defaultdict[bytes, list[int]] = defaultdict(list)
    for topic_id, index in partitions:  # Sorting the pairs would take five times as long.
        indexes[topic_id].append(index)
    return [(topic_id, sorted(indexes[topic_id])) for topic_id in sorted(indexes)]


def reconcile(
    current: MemberAssignment,
    target: Set[PartitionId],
    target_epoch: int,
    owned: Set[PartitionId] | None,
    is_owned_by_another: Callable[[PartitionId], bool],
) -> MemberAssignment:
    """`owned` is what the member reports, or None if it reports nothing. A partition is assigned
    only after its last owner has confirmed the revocation, so it never has two owners."""

    def still_owns(partitions: Iterable[PartitionId]) -> bool:
        return any(owned is None or partition in owned for partition in partitions)

    is_current = current.is_stable_at(target_epoch)
    if (is_current and current.assigned.keys() == target) or still_owns(current.revoking):
        return current
    kept = {key: epoch for key, epoch in current.assigned.items() if key in target}
    surplus = {key: epoch for key, epoch in current.assigned.items() if key not in target}
    if still_owns(surplus):
        return MemberAssignment(current.epoch, current.epoch, MemberState.REVOKING, kept, surplus)
    free = {key: target_epoch for key in target if key not in kept and not is_owned_by_another(key)}
    state = MemberState.STABLE if len(kept) + len(free) == len(target) else MemberState.WAITING
    moved = MemberAssignment(target_epoch, current.epoch, state, kept | free)
    return current if replace(moved, previous_epoch=current.previous_epoch) == current else moved


def revoke_others(current: MemberAssignment, topic_ids: Set[bytes]) -> MemberAssignment:
    """Revokes partitions of other topics, for a member that unsubscribes during a revocation."""
    dropped = {key: epoch for key, epoch in current.assigned.items() if key[0] not in topic_ids}
    if not dropped:
        return current
    kept = {key: epoch for key, epoch in current.assigned.items() if key not in dropped}
    revoking = {**current.revoking, **dropped}
    return MemberAssignment(current.epoch, current.epoch, MemberState.REVOKING, kept, revoking)

"""Which offsets and groups have gone unused for long enough to be dropped."""

from collections.abc import Mapping, Set

from kbroker.group_coordinator.classic.group import ClassicGroup, ClassicGroupState
from kbroker.group_coordinator.consumer.group import ConsumerGroup
from kbroker.group_coordinator.offsets import TopicPartition
from kbroker.group_coordinator.records import OffsetCommitValue


def expired_offsets(
    group: ClassicGroup | ConsumerGroup,
    in_use: Set[str] | None,
    offsets: Mapping[TopicPartition, OffsetCommitValue],
    now_ms: int,
    retention_ms: int,
) -> list[TopicPartition]:
    """An offset never expires while a member may be reading its topic."""
    if in_use is None or group.state in (ClassicGroupState.PREPARING, ClassicGroupState.COMPLETING):
        return []
    unused_since_ms = 0
    # A group that had members keeps its offsets for the whole time after the last one left.
    if group.is_empty and group.protocol_type:
        unused_since_ms = (
            group.state_timestamp if isinstance(group, ClassicGroup) else group.target_timestamp
        )

    def is_expired(stored: OffsetCommitValue) -> bool:
        if stored.expire_timestamp != -1:
            return now_ms >= stored.expire_timestamp
        return now_ms - max(unused_since_ms, stored.commit_timestamp) >= retention_ms

    return [key for key, stored in offsets.items() if key[0] not in in_use and is_expired(stored)]

"""A share group: its members, and the stored state of its queue in each partition."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.group_coordinator.host import AssigningGroupHost
from kbroker.group_coordinator.records import GroupRecord, Value
from kbroker.group_coordinator.share.records import (
    ShareEpochValue,
    ShareKey,
    ShareMemberKey,
    ShareMemberMetadata,
    StateBlockKey,
    StateHeadKey,
)
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.queue_state import QueueBlock, QueueHead


@dataclass(eq=False, slots=True)
class ShareMember:
    id: str
    profile: ShareMemberMetadata
    # Soft state: what it was last told. A new coordinator tells it again.
    epoch: int = 0
    previous_epoch: int = 0
    assigned: set[PartitionId] = field(default_factory=set)


class ShareGroup:
    type = protocol_type = "share"

    def __init__(self, group_id: str, host: AssigningGroupHost) -> None:
        self.id = group_id
        self.host = host
        self.stored = ShareEpochValue(1)
        self.members: dict[str, ShareMember] = {}
        self.heads: dict[PartitionId, QueueHead] = {}
        self.blocks: defaultdict[PartitionId, dict[int, QueueBlock]] = defaultdict(dict)
        # Soft state, since it follows from the members and the topics.
        self.shares: dict[str, set[PartitionId]] = {}
        self.assigned_topics_version = -1
        self.is_assigning = False  # While the shares are computed in the background.
        self.is_deleted = False
        # These let paused work notice a change: any at all, and one of offsets by a tool.
        self.change_count = self.reset_count = 0

    @property
    def state(self) -> str:
        return "Stable" if self.members else "Empty"

    def require_empty(self) -> None:
        if self.members:
            raise ApiError(Error.NON_EMPTY_GROUP, "The group has members.")

    def queue_tombstones(self, partitions: Iterable[PartitionId]) -> list[GroupRecord]:
        records: list[GroupRecord] = []
        for key in partitions:
            records += [(StateBlockKey(self.id, *key, n), None) for n in self.blocks.get(key, ())]
            records.append((StateHeadKey(self.id, *key), None))
        return records

    def replay(self, key: ShareKey, value: Value | None) -> None:
        """After compaction, records come in any order."""
        self.change_count += 1
        if isinstance(key, StateHeadKey):
            if isinstance(value, QueueHead):
                self.heads[key.topic_id, key.partition] = value
            else:
                self.heads.pop((key.topic_id, key.partition), None)
        elif isinstance(key, StateBlockKey):
            blocks = self.blocks[key.topic_id, key.partition]
            if isinstance(value, QueueBlock):
                blocks[key.number] = value
            else:
                blocks.pop(key.number, None)
            if not blocks:
                del self.blocks[key.topic_id, key.partition]
        elif isinstance(key, ShareMemberKey):
            if isinstance(value, ShareMemberMetadata):
                self.members.setdefault(
                    key.member_id, ShareMember(key.member_id, value)
                ).profile = value
            else:
                self.members.pop(key.member_id, None)
            self.assigned_topics_version = -1
        elif isinstance(value, ShareEpochValue):
            self.stored = value

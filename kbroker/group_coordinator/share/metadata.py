"""The state of a share group (KIP-932): its members, and the stored state of each partition."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.group_coordinator.group import Group
from kbroker.group_coordinator.host import GroupHost
from kbroker.group_coordinator.records import GroupRecord, Key, Value
from kbroker.group_coordinator.share_records import (
    ShareEpochValue,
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
    metadata: ShareMemberMetadata
    # Not stored: what the member was last sent. A new coordinator sends it again.
    epoch: int = 0
    previous_epoch: int = 0
    assigned: set[PartitionId] = field(default_factory=set)


class ShareGroupMetadata(Group):
    type = protocol_type = "share"
    commits_offsets = False

    def __init__(self, group_id: str, host: GroupHost) -> None:
        self.id = group_id
        self.host = host
        self.stored = ShareEpochValue(1)
        self.members: dict[str, ShareMember] = {}
        self.heads: dict[PartitionId, QueueHead] = {}
        self.blocks: defaultdict[PartitionId, dict[int, QueueBlock]] = defaultdict(dict)
        # Not stored, since it follows from the members and the topics.
        self.assignments: dict[str, set[PartitionId]] = {}
        self.assigned_topics_version = -1
        self.is_assigning = False  # While assignments are computed in the background.
        self.is_deleted = False
        # Paused work uses these to notice any change, and a reset of offsets by an admin tool.
        self.change_count = self.reset_count = 0

    @property
    def state(self) -> str:
        return "Stable" if self.members else "Empty"

    def require_empty(self) -> None:
        if self.members:
            raise ApiError(Error.NON_EMPTY_GROUP, "The group has members.")

    def state_tombstones(self, partitions: Iterable[PartitionId]) -> list[GroupRecord]:
        records: list[GroupRecord] = []
        for key in partitions:
            records += [(StateBlockKey(self.id, *key, n), None) for n in self.blocks.get(key, ())]
            records.append((StateHeadKey(self.id, *key), None))
        return records

    def replay(self, key: Key, value: Value | None) -> None:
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
                member = self.members.setdefault(key.member_id, ShareMember(key.member_id, value))
                member.metadata = value
            else:
                self.members.pop(key.member_id, None)
            self.assigned_topics_version = -1
        elif isinstance(value, ShareEpochValue):
            self.stored = value
        else:
            self.is_deleted = True

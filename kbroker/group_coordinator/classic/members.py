"""The members of a classic group, dynamic and static (KIP-345)."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kbroker.group_coordinator.group import ClientInfo
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.join_group import JoinGroupResponse
from kbroker.protocol.messages.sync_group import SyncGroupResponse

JoinReply = Callable[[JoinGroupResponse], None]
SyncReply = Callable[[SyncGroupResponse], None]


@dataclass(eq=False)
class ClassicMember:
    id: str
    instance_id: str | None
    client: ClientInfo
    session_timeout_ms: int
    rebalance_timeout_ms: int
    protocols: dict[str, bytes]  # Opaque metadata by protocol name, the preferred one first.
    assignment: bytes = b""
    is_new: bool = False  # Until its first join is answered.
    awaiting_sync: SyncReply | None = None


class ClassicMembers:
    def __init__(self) -> None:
        self.leader_id: str | None = None
        # Member ids that were issued and have not been used to join yet (KIP-394).
        self.pending_members: set[str] = set()
        self.awaiting_join: dict[ClassicMember, JoinReply] = {}
        self._by_id: dict[str, ClassicMember] = {}
        self._by_instance_id: dict[str, ClassicMember] = {}
        self._support: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[ClassicMember]:
        return iter(list(self._by_id.values()))

    def get(self, member_id: str) -> ClassicMember | None:
        return self._by_id.get(member_id)

    def get_static(self, instance_id: str | None) -> ClassicMember | None:
        return None if instance_id is None else self._by_instance_id.get(instance_id)

    def require(self, member_id: str, instance_id: str | None) -> ClassicMember:
        member = self.get(member_id) if instance_id is None else self.get_static(instance_id)
        if member is None:
            raise ApiError(Error.UNKNOWN_MEMBER_ID)
        if member.id != member_id:
            raise ApiError(Error.FENCED_INSTANCE_ID)
        return member

    def add(self, member: ClassicMember) -> None:
        self._by_id[member.id] = member
        if member.instance_id is not None:
            self._by_instance_id[member.instance_id] = member
        self._support.update(member.protocols.keys())
        self.pending_members.discard(member.id)
        self.leader_id = self.leader_id or member.id

    def remove(self, member: ClassicMember) -> None:
        del self._by_id[member.id]
        if member.instance_id is not None:
            del self._by_instance_id[member.instance_id]
        self._support -= Counter(member.protocols.keys())
        self.awaiting_join.pop(member, None)
        if self.leader_id == member.id:
            self.leader_id = next(iter(self._by_id), None)

    def rename(self, member: ClassicMember, new_id: str) -> None:
        if self.leader_id == member.id:
            self.leader_id = new_id
        del self._by_id[member.id]
        member.id = new_id
        self._by_id[new_id] = member

    def set_protocols(self, member: ClassicMember, protocols: dict[str, bytes]) -> None:
        self._support -= Counter(member.protocols.keys())
        self._support.update(protocols.keys())
        member.protocols = protocols

    def all_support(self, protocol_name: str) -> bool:
        return self._support[protocol_name] == len(self)

    def vote_on_protocol(self) -> str:
        """Each member votes for the first of its protocols that all members support."""
        votes = Counter(next(filter(self.all_support, member.protocols)) for member in self)
        return votes.most_common(1)[0][0]

    @property
    def have_all_joined(self) -> bool:
        return len(self.awaiting_join) == len(self) and not self.pending_members

    def elect_joined_leader(self) -> bool:
        """Picks a leader among the members that have rejoined. Returns False if none has."""
        if self.awaiting_join and self.get(self.leader_id or "") not in self.awaiting_join:
            self.leader_id = next(iter(self.awaiting_join)).id
        return bool(self.awaiting_join)

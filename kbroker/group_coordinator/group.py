"""The interface that classic, consumer (KIP-848) and share (KIP-932) groups have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Set, Sized
from typing import ClassVar, NamedTuple

from kbroker.group_coordinator.offsets import Offsets
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.replication.state_log import BatchDraft
from kbroker.system.steps import Steps, as_steps

JoinResult = JoinGroupResponse | asyncio.Future[JoinGroupResponse]
SyncResult = SyncGroupResponse | asyncio.Future[SyncGroupResponse]
# Gives the topics that members subscribe to as of its last step, or None if they are unknown.
SubscriptionReader = Callable[[], Steps[Set[str] | None]]


class ClientInfo(NamedTuple):
    id: str
    host: str


class ResolvedRegex(NamedTuple):
    topics_version: int
    names: frozenset[str]


ResolvedRegexes = dict[str, ResolvedRegex]  # By pattern.


class JoinCall(NamedTuple):
    request: JoinGroupRequest
    version: int
    client: ClientInfo
    resolved: ResolvedRegexes  # A consumer group's patterns that had to be resolved first.


class Committer(NamedTuple):
    member_id: str
    instance_id: str | None
    epoch: int  # Or the generation, for a classic member.
    knows_epochs: bool  # Whether the request's version has KIP-848's errors.
    is_transactional: bool = False

    @property
    def is_anonymous_producer(self) -> bool:
        """A producer from before KIP-447 names no member, and is fenced by its transactional id."""
        is_anonymous = self.epoch < 0 and not self.member_id and self.instance_id is None
        return self.is_transactional and is_anonymous

    def group_not_found(self) -> ApiError:
        knows_code = self.knows_epochs or self.epoch < 0
        return ApiError(Error.GROUP_ID_NOT_FOUND if knows_code else Error.ILLEGAL_GENERATION)


def unknown_member() -> ApiError:
    return ApiError(Error.UNKNOWN_MEMBER_ID, "The group has no such member.")


def failed_join(error: Error, member_id: str = "") -> JoinGroupResponse:
    return JoinGroupResponse(error_code=error, protocol_name=None, member_id=member_id)


class Group(ABC):
    """The defaults are those of a group with neither classic members nor committed offsets."""

    type: ClassVar[str]
    commits_offsets: ClassVar[bool] = True
    id: str
    protocol_type: str
    members: Sized

    @property
    @abstractmethod
    def state(self) -> str:
        """Kafka's name for the state, such as "Stable"."""

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def has_pending_members(self) -> bool:
        return False

    def start_timers(self) -> Steps[None]:
        """Starts the members' sessions, once the group is loaded or converted."""
        yield from ()

    @abstractmethod
    def delete(self, draft: BatchDraft) -> Steps[None] | None:
        """Stores the empty group's tombstones, in one batch with the draft."""

    def force_rebalance(self, reason: str) -> bool:
        """Makes all members rejoin. Returns False if the group has nothing to rebalance."""
        return False

    # The classic protocol, which members of a consumer group may speak too

    def join(self, call: JoinCall) -> JoinResult:
        return failed_join(Error.INCONSISTENT_GROUP_PROTOCOL)

    def sync(self, request: SyncGroupRequest) -> SyncResult:
        raise unknown_member()

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> None:
        raise unknown_member()

    def leave(self, leaving: list[LeavingMember]) -> list[Error]:
        return [unknown_member().code] * len(leaving)

    # Committed offsets

    def check_commit(self, committer: Committer, offsets: Offsets) -> None:
        """Raises `ApiError` unless the committer may commit these offsets now."""
        raise committer.group_not_found()

    def check_fetch(self, member_id: str | None, epoch: int) -> None:  # noqa: B027
        """Raises `ApiError` unless this member may fetch the group's offsets."""

    def subscription_reader(self) -> SubscriptionReader:
        return lambda: as_steps(None)

    def retention_start_ms(self) -> int | None:
        """An offset's retention runs from this time or from its commit, whichever is later. None
        means that no offset may expire now."""
        return None

"""A classic group: the requests that drive its state machine, and its rules for offsets."""

from collections.abc import Set
from functools import partial

from kbroker.group_coordinator.classic.join import join, remove_pending_member
from kbroker.group_coordinator.classic.members import ClassicMember, SyncReply
from kbroker.group_coordinator.classic.state_machine import ClassicGroupState, ClassicStateMachine
from kbroker.group_coordinator.group import (
    Committer,
    JoinCall,
    JoinResult,
    SubscriptionReader,
    SyncResult,
)
from kbroker.group_coordinator.offsets import Offsets
from kbroker.group_coordinator.records import GroupMetadataKey
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_topics
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.replication.state_log import BatchDraft
from kbroker.system.bulk import WorkCounter
from kbroker.system.steps import Steps


class ClassicGroup(ClassicStateMachine):
    @property
    def has_pending_members(self) -> bool:
        return bool(self.members.pending_members)

    def delete(self, draft: BatchDraft) -> None:
        self.abandon(Error.UNKNOWN_MEMBER_ID)
        self.host.write_draft(draft, [(GroupMetadataKey(self.id), None)])

    def force_rebalance(self, reason: str) -> bool:
        self.rebalance(reason)
        return True

    def join(self, call: JoinCall) -> JoinResult:
        return self.host.defer(partial(join, self, call))

    def sync(self, request: SyncGroupRequest) -> SyncResult:
        return self.host.defer(partial(self.await_assignment, request))

    def await_assignment(self, request: SyncGroupRequest, reply: SyncReply) -> None:
        member = self._member(request.member_id, request.group_instance_id, request.generation_id)
        check_sync_protocol(request, self.protocol_type, self.protocol_name)
        if self.state is ClassicGroupState.PREPARING:
            raise ApiError(Error.REBALANCE_IN_PROGRESS)
        self.note_synced(member)
        if self.state is ClassicGroupState.STABLE:
            reply(self.sync_response(member))
            return
        self.answer_sync(member, SyncGroupResponse(error_code=Error.REBALANCE_IN_PROGRESS))
        member.awaiting_sync = reply
        if member.id == self.members.leader_id:
            self.assign({each.member_id: each.assignment for each in request.assignments})

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> None:
        self.keep_alive(self._member(member_id, instance_id, generation))
        if self.state is ClassicGroupState.PREPARING:
            raise ApiError(Error.REBALANCE_IN_PROGRESS)

    def leave(self, leaving: list[LeavingMember]) -> list[Error]:
        errors = [self._leave_one(each.member_id, each.group_instance_id) for each in leaving]
        if Error.NONE in errors and not self.is_empty:
            self.rebalance("a member left")
        return errors

    def check_commit(self, committer: Committer, offsets: Offsets) -> None:
        """A member's own commit also counts as its heartbeat."""
        member_id, instance_id, generation, _, is_transactional = committer
        # Outside any generation, the client assigns partitions itself, or is an admin tool.
        if generation < 0 and (self.is_empty or committer.is_anonymous_producer):
            return
        member = self._member(member_id, instance_id, generation)
        if not is_transactional:
            # Commits are accepted in PreparingRebalance, since members commit what they revoke.
            if self.state is ClassicGroupState.COMPLETING:
                raise ApiError(Error.REBALANCE_IN_PROGRESS)
            self.keep_alive(member)

    def subscription_reader(self) -> SubscriptionReader:
        """The reader decodes each member's subscription only once."""
        decoded: set[bytes] = set()
        is_readable = True
        topics: set[str] = set()

        def read() -> Steps[Set[str] | None]:
            nonlocal is_readable
            work = WorkCounter()
            # A member that leaves meanwhile still counts, which errs towards keeping offsets.
            while unread := {self.metadata_of(each) for each in self.members} - decoded:
                for metadata in unread:
                    decoded.add(metadata)
                    names = self._topics_in(metadata)
                    is_readable &= names is not None
                    topics.update(names or ())
                    if work.fills_chunk(1 + len(names or ()) // 4):
                        yield None
            return topics if is_readable else None

        return read

    def retention_start_ms(self) -> int | None:
        if self.state in (ClassicGroupState.PREPARING, ClassicGroupState.COMPLETING):
            return None
        # A group that had members keeps its offsets for the whole time after the last one left.
        return self.state_timestamp if self.is_empty and self.protocol_type else 0

    def _topics_in(self, metadata: bytes) -> list[str] | None:
        """None if the topics are unknown, as for the members of Kafka Connect."""
        try:
            return read_topics(metadata) if self.protocol_type == CONSUMER_PROTOCOL else None
        except MalformedError:
            return None

    def _member(self, member_id: str, instance_id: str | None, generation: int) -> ClassicMember:
        member = self.members.require(member_id, instance_id)
        if generation != self.generation:
            raise ApiError(Error.ILLEGAL_GENERATION)
        return member

    def _leave_one(self, member_id: str, instance_id: str | None) -> Error:
        if member_id in self.members.pending_members:
            remove_pending_member(self, member_id)
            return Error.NONE
        # An admin tool names a static member by its instance id alone.
        if not member_id and (static := self.members.get_static(instance_id)):
            member_id = static.id
        try:
            self.remove(self.members.require(member_id, instance_id))
        except ApiError as error:
            return error.code
        return Error.NONE


def check_sync_protocol(request: SyncGroupRequest, protocol_type: str, name: str | None) -> None:
    is_same_type = request.protocol_type in (None, protocol_type)
    if not is_same_type or request.protocol_name not in (None, name):
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)

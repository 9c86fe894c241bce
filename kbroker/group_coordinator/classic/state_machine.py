"""A group of the classic protocol: its state, and how a rebalance moves through it.

    Empty -> PreparingRebalance -> CompletingRebalance -> Stable
             (members join)        (the leader assigns)

Any change of membership leads back to PreparingRebalance. The group is stored when it becomes
Stable or Empty; a rebalance in progress is not, and starts again after a restart.
"""

import logging
from enum import StrEnum
from functools import partial

from kbroker.group_coordinator.classic.members import ClassicMember, ClassicMembers
from kbroker.group_coordinator.group import ClientInfo, Group, failed_join
from kbroker.group_coordinator.host import GroupHost
from kbroker.group_coordinator.records import (
    GroupMetadataKey,
    GroupMetadataMember,
    GroupMetadataValue,
    GroupRecord,
)
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.join_group import JoinedMember, JoinGroupResponse
from kbroker.protocol.messages.sync_group import SyncGroupResponse
from kbroker.system.bulk import CHUNK_ITEMS
from kbroker.system.steps import Steps, unpaced

logger = logging.getLogger(__name__)

# A rebalance that no one has joined is retried, and must not spin if its timeout is zero.
_MIN_RETRY_MS = 1000


class ClassicGroupState(StrEnum):
    EMPTY = "Empty"
    PREPARING = "PreparingRebalance"
    COMPLETING = "CompletingRebalance"
    STABLE = "Stable"


class ClassicStateMachine(Group):
    type = "classic"
    members: ClassicMembers
    state = ClassicGroupState.EMPTY

    def __init__(self, group_id: str, host: GroupHost) -> None:
        self.id = group_id
        self.host = host
        self.state_timestamp = host.now_ms()
        self.generation = 0
        self.protocol_type = ""
        self.protocol_name: str | None = None
        self.members = ClassicMembers()
        self._unsynced: dict[ClassicMember, None] = {}
        # An empty group's first rebalance waits for more members, for as long as they keep coming.
        self._is_in_initial_delay = False
        self._has_new_member = False

    @property
    def is_empty(self) -> bool:
        return self.state is ClassicGroupState.EMPTY

    def restore(self, stored: GroupMetadataValue) -> None:
        self.state = ClassicGroupState.STABLE if stored.members else ClassicGroupState.EMPTY
        self.state_timestamp = stored.state_timestamp
        self.generation = stored.generation
        self.protocol_type = stored.protocol_type
        self.protocol_name = stored.protocol_name
        self.members.leader_id = stored.leader_id
        for each in stored.members:
            member = ClassicMember(
                each.member_id,
                each.instance_id,
                ClientInfo(each.client_id, each.client_host),
                each.session_timeout_ms,
                each.rebalance_timeout_ms,
                {stored.protocol_name or "": each.subscription},
                each.assignment,
            )
            self.members.add(member)
            self.keep_alive(member)
        if stored.members and stored.leader_id is None:
            self.rebalance("it has had no assignment since it was converted")

    def adopt(self, protocol_type: str, generation: int, members: list[ClassicMember]) -> None:
        """Takes over the members of a KIP-848 group."""
        self.protocol_type, self.generation = protocol_type, generation
        for member in members:
            self.members.add(member)
            self.keep_alive(member)
        self.protocol_name = self.members.vote_on_protocol()
        self._enter(ClassicGroupState.STABLE)

    def abandon(self, error: Error) -> None:
        """Fails the waiting joins and syncs and stops all timers, as the group is going away."""
        for member in self.members:
            self.end_session(member, error)
        for member_id in self.members.pending_members:
            self.host.cancel_timer(self.session_key(member_id))
        self.host.cancel_timer(self._phase_key)

    def store(self) -> None:
        self.host.write([self.record()])

    def record(self) -> GroupRecord:
        members = [
            GroupMetadataMember(
                member.id,
                member.instance_id,
                *member.client,
                member.rebalance_timeout_ms,
                member.session_timeout_ms,
                self.metadata_of(member),
                member.assignment,
            )
            for member in self.members
        ]
        stored = GroupMetadataValue(
            self.protocol_type,
            self.generation,
            self.protocol_name,
            self.members.leader_id,
            self.state_timestamp,
            members,
        )
        return GroupMetadataKey(self.id), stored

    def metadata_of(self, member: ClassicMember) -> bytes:
        return member.protocols.get(self.protocol_name or "", b"")

    # Sessions

    def keep_alive(self, member: ClassicMember, timeout_ms: int | None = None) -> None:
        delay_ms = member.session_timeout_ms if timeout_ms is None else timeout_ms
        self.host.set_timer(self.session_key(member.id), delay_ms, partial(self._expire, member))

    def session_key(self, member_id: str) -> tuple[str, ...]:
        return (self.id, "session", member_id)

    def _expire(self, member: ClassicMember) -> None:
        is_waiting = member in self.members.awaiting_join or member.awaiting_sync
        if is_waiting and not member.is_new:
            self.keep_alive(member)  # It cannot send heartbeats while it awaits a response.
        else:
            self.remove(member)
            self.rebalance("a member's session timed out")

    def remove(self, member: ClassicMember) -> None:
        self.end_session(member, Error.UNKNOWN_MEMBER_ID)
        self._unsynced.pop(member, None)
        self.members.remove(member)

    def end_session(self, member: ClassicMember, error: Error) -> None:
        """Ends the session of the member's current id, and fails its waiting join or sync."""
        self.host.cancel_timer(self.session_key(member.id))
        if join_reply := self.members.awaiting_join.pop(member, None):
            join_reply(failed_join(error, "" if error is Error.UNKNOWN_MEMBER_ID else member.id))
        self.answer_sync(member, SyncGroupResponse(error_code=error))

    # Joining

    def rebalance(self, reason: str) -> None:
        """Starts a rebalance, or completes the join phase of the current one if all have joined."""
        if self.state is ClassicGroupState.PREPARING:
            self.complete_join_if_ready()
            return
        logger.info("group %r rebalances after generation %d: %s", self.id, self.generation, reason)
        for member in self.members:
            if self.state is ClassicGroupState.COMPLETING:
                member.assignment = b""
            if self.answer_sync(member, SyncGroupResponse(error_code=Error.REBALANCE_IN_PROGRESS)):
                self.keep_alive(member)
        self._unsynced.clear()
        self._is_in_initial_delay = self.state is ClassicGroupState.EMPTY
        self._has_new_member = False
        self._enter(ClassicGroupState.PREPARING)
        if self._is_in_initial_delay:
            delay_ms = self.host.config.initial_rebalance_delay_ms
            self._delay_initial_rebalance(delay_ms, max(0, self._rebalance_timeout_ms - delay_ms))
        else:
            self.host.set_timer(self._phase_key, self._rebalance_timeout_ms, self._complete_join)
            self.complete_join_if_ready()

    def note_new_member(self) -> None:
        self._has_new_member = True

    def complete_join_if_ready(self) -> None:
        if (
            self.state is ClassicGroupState.PREPARING
            and not self._is_in_initial_delay
            and self.members.have_all_joined
        ):
            self._complete_join()

    def join_response(self, member: ClassicMember) -> JoinGroupResponse:
        is_leader = member.id == self.members.leader_id
        return JoinGroupResponse(
            generation_id=self.generation,
            protocol_type=self.protocol_type,
            protocol_name=self.protocol_name,
            leader=self.members.leader_id or "",
            member_id=member.id,
            members=[
                JoinedMember(each.id, each.instance_id, self.metadata_of(each))
                for each in (self.members if is_leader else ())
            ],
        )

    def _delay_initial_rebalance(self, delay_ms: int, remaining_ms: int) -> None:
        def on_expiry() -> None:
            if self._has_new_member and remaining_ms:
                self._has_new_member = False
                self._delay_initial_rebalance(
                    min(delay_ms, remaining_ms), max(0, remaining_ms - delay_ms)
                )
            else:
                self._complete_join()

        self.host.set_timer(self._phase_key, delay_ms, on_expiry)

    def _complete_join(self) -> None:
        self._is_in_initial_delay = False
        members = self.members
        for member in members:
            # A static member keeps its place until its session ends.
            if member not in members.awaiting_join and member.instance_id is None:
                self.remove(member)
        if members and not members.elect_joined_leader():
            delay_ms = max(self._rebalance_timeout_ms, _MIN_RETRY_MS)
            self.host.set_timer(self._phase_key, delay_ms, self._complete_join)
            return
        self.generation += 1
        self.protocol_name = members.vote_on_protocol() if members else None
        self._enter(ClassicGroupState.COMPLETING if members else ClassicGroupState.EMPTY)
        if not members:
            self.host.cancel_timer(self._phase_key)
            self.store()
            return
        for member in members:
            member.is_new = False
            if reply := members.awaiting_join.pop(member, None):
                reply(self.join_response(member))
            self.keep_alive(member)
        self._unsynced = dict.fromkeys(members)
        self.host.set_timer(self._phase_key, self._rebalance_timeout_ms, self._evict_unsynced)

    # Assigning

    def note_synced(self, member: ClassicMember) -> None:
        self._unsynced.pop(member, None)
        if not self._unsynced:
            self.host.cancel_timer(self._phase_key)

    def assign(self, assignments: dict[str, bytes]) -> None:
        for member in self.members:
            member.assignment = assignments.get(member.id, b"")
        self._enter(ClassicGroupState.STABLE)
        self.store()
        logger.info("group %r is stable in generation %d", self.id, self.generation)
        if len(self.members) > CHUNK_ITEMS:
            self.host.run_in_background(self._answer_syncs(self.generation))
        else:
            unpaced(self._answer_syncs(self.generation))

    def _answer_syncs(self, generation: int) -> Steps[None]:
        for member in self.members:
            if (self.state, self.generation) != (ClassicGroupState.STABLE, generation):
                return  # The rebalance that began meanwhile has answered the rest.
            if self.answer_sync(member, self.sync_response(member)):
                self.keep_alive(member)
            yield None

    def sync_response(self, member: ClassicMember) -> SyncGroupResponse:
        return SyncGroupResponse(
            protocol_type=self.protocol_type,
            protocol_name=self.protocol_name,
            assignment=member.assignment,
        )

    def answer_sync(self, member: ClassicMember, response: SyncGroupResponse) -> bool:
        reply, member.awaiting_sync = member.awaiting_sync, None
        if reply:
            reply(response)
        return reply is not None

    def _evict_unsynced(self) -> None:
        if self._unsynced:
            for member in list(self._unsynced):
                self.remove(member)
            self.rebalance("a member did not ask for its assignment")

    def _enter(self, state: ClassicGroupState) -> None:
        self.state, self.state_timestamp = state, self.host.now_ms()

    @property
    def _phase_key(self) -> tuple[str, ...]:
        return (self.id, "phase")

    @property
    def _rebalance_timeout_ms(self) -> int:
        return max((member.rebalance_timeout_ms for member in self.members), default=0)

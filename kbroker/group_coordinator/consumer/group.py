"""A consumer group (KIP-848): its rules for offsets, and its members of the classic protocol.

Classic members see a group whose leader is always someone else. Each of their joins is one step of
reconciliation, and the generation is the member's own epoch.
"""

from kbroker.group_coordinator.classic.group import check_sync_protocol
from kbroker.group_coordinator.classic.join import MEMBER_ID_REQUIRED_SINCE
from kbroker.group_coordinator.consumer import membership
from kbroker.group_coordinator.consumer.classic_protocol import with_topic_ids, write_assignment
from kbroker.group_coordinator.consumer.downgrade import downgrade_if_all_classic
from kbroker.group_coordinator.consumer.member_assignment import MemberState
from kbroker.group_coordinator.consumer.metadata import ConsumerGroupMetadata, ConsumerMember
from kbroker.group_coordinator.consumer_records import ClassicMemberMetadata, MemberMetadata
from kbroker.group_coordinator.group import (
    Committer,
    JoinCall,
    JoinResult,
    SubscriptionReader,
    SyncResult,
    failed_join,
    unknown_member,
)
from kbroker.group_coordinator.offsets import Offsets
from kbroker.protocol.classic_consumer import CONSUMER_PROTOCOL, read_subscription
from kbroker.protocol.errors import ApiError, Error, MalformedError
from kbroker.protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from kbroker.replication.state_log import BatchDraft
from kbroker.system.ids import id_text, new_id
from kbroker.system.steps import Steps, as_steps


class ConsumerGroup(ConsumerGroupMetadata):
    def start_timers(self) -> Steps[None]:
        for member in list(self.members.values()):
            if self.members.get(member.id) is member:
                membership.keep_alive(self, member)
                if member.current.state is MemberState.REVOKING:
                    membership.await_rebalance(self, member)
            yield None

    def delete(self, draft: BatchDraft) -> None:
        self.host.write_draft(draft, self.tombstones())

    def force_rebalance(self, reason: str) -> bool:
        """Fences all members, since a new epoch alone would move no partition."""
        membership.remove(self, list(self.members.values()), reason)
        return True

    def join(self, call: JoinCall) -> JoinResult:
        with self.using(call.resolved):
            try:
                response = self._join(call)
            except ApiError as error:
                response = failed_join(error.code)  # Here, Kafka does not echo the member id.
            return self.host.reply(response)

    def sync(self, request: SyncGroupRequest) -> SyncResult:
        member = self._member(request.member_id, request.group_instance_id, request.generation_id)
        assert member.metadata.classic
        protocol, current = member.metadata.classic.protocols[0], member.current
        check_sync_protocol(request, CONSUMER_PROTOCOL, protocol.name)
        if current.epoch < self.target_epoch and current.state is not MemberState.REVOKING:
            raise ApiError(Error.REBALANCE_IN_PROGRESS)
        membership.end_rebalance(self, member)
        membership.keep_alive(self, member)
        response = SyncGroupResponse(
            protocol_type=request.protocol_type,
            protocol_name=request.protocol_name,
            assignment=write_assignment(current.assigned, protocol.metadata, self.host.image),
        )
        return self.host.reply(response)

    def heartbeat(self, member_id: str, instance_id: str | None, generation: int) -> None:
        member = self._member(member_id, instance_id, generation)
        membership.keep_alive(self, member)
        current = member.current
        must_rejoin = current.epoch < self.epoch or current.state is MemberState.REVOKING
        if current.state is MemberState.WAITING and not must_rejoin:
            must_rejoin = all(self.owners.get(key, member) is member for key in member.target)
        if must_rejoin:
            membership.await_rebalance(self, member)
            raise ApiError(Error.REBALANCE_IN_PROGRESS)

    def leave(self, leaving: list[LeavingMember]) -> list[Error]:
        """Admin tools remove members of either protocol with LeaveGroup."""
        errors = []
        members: dict[ConsumerMember, None] = {}
        for each in leaving:
            static = self.static_members.get(each.group_instance_id or "")
            try:
                member_id = each.member_id or (static.id if static else "")
                members[self.require(member_id, each.group_instance_id)] = None
                errors.append(Error.NONE)
            except ApiError as error:
                errors.append(error.code)
        if members:
            membership.remove(self, list(members), "it left")
        return errors

    def check_commit(self, committer: Committer, offsets: Offsets) -> None:
        member_id, _, epoch, knows_epochs, is_transactional = committer
        if epoch < 0 and (self.is_empty or committer.is_anonymous_producer):
            return
        member = self.require(member_id)
        if not (knows_epochs or is_transactional or member.metadata.classic):
            raise ApiError(Error.UNSUPPORTED_VERSION)
        current = member.current
        # An older epoch will do for partitions that the member has owned ever since that epoch.
        partitions = ((stored.topic_id, key[1]) for key, stored in offsets.items())
        since = (current.assigned.get(key, current.revoking.get(key)) for key in partitions)
        if epoch > current.epoch or (
            epoch < current.epoch and any(each is None or each > epoch for each in since)
        ):
            raise _stale_epoch(member, knows_epochs)

    def check_fetch(self, member_id: str | None, epoch: int) -> None:
        if member_id is not None or epoch >= 0:
            member = self.require(member_id or "")
            if epoch != member.current.epoch:
                raise _stale_epoch(member, knows_epochs=True)

    def subscription_reader(self) -> SubscriptionReader:
        return lambda: as_steps(self.subscribed_topics())

    def retention_start_ms(self) -> int:
        return self.target_timestamp if self.is_empty else 0

    def _join(self, call: JoinCall) -> JoinGroupResponse:
        request, version, client, _ = call
        self._check_protocols(request)
        member_id, instance_id = request.member_id, request.group_instance_id
        if not member_id:
            member_id = id_text(new_id())
            if instance_id is None and version >= MEMBER_ID_REQUIRED_SINCE:
                return failed_join(Error.MEMBER_ID_REQUIRED, member_id)
        elif instance_id is not None:
            self.require(member_id, instance_id)
        try:
            subscription = read_subscription(request.protocols[0].metadata)
        except MalformedError:
            raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL) from None
        before = self.member_or_predecessor(member_id, instance_id)
        metadata = MemberMetadata(
            instance_id or None,
            subscription.rack_id,
            *client,
            sorted(set(subscription.topics)),
            rebalance_timeout_ms=request.rebalance_timeout_ms,
            assignor=before.metadata.assignor if before else None,
            classic=ClassicMemberMetadata(request.session_timeout_ms, request.protocols),
        )
        owned = with_topic_ids(subscription.owned, self.host.image)
        group_epoch = self.epoch
        member = membership.update(self, member_id, metadata, owned)
        membership.end_rebalance(self, member)
        membership.await_rebalance(self, member)  # The timeout now applies to its SyncGroup.
        generation = member.current.epoch
        downgrade_if_all_classic(self, group_epoch)  # It may have replaced the last KIP-848 member.
        return JoinGroupResponse(
            generation_id=generation,
            protocol_type=CONSUMER_PROTOCOL,
            protocol_name=request.protocols[0].name,
            member_id=member_id,
        )

    def _member(self, member_id: str, instance_id: str | None, generation: int) -> ConsumerMember:
        member = self.require(member_id, instance_id)
        if not member.metadata.classic:
            raise unknown_member()
        if generation != member.current.epoch:
            raise ApiError(Error.ILLEGAL_GENERATION)
        return member

    def _check_protocols(self, request: JoinGroupRequest) -> None:
        """The classic members must share a protocol, which a later downgrade will need."""
        shared = {protocol.name for protocol in request.protocols}
        for member in self.members.values():
            if member.metadata.classic:
                shared &= {protocol.name for protocol in member.metadata.classic.protocols}
        is_disabled = self.host.config.migration_policy == "disabled"
        if is_disabled or request.protocol_type != CONSUMER_PROTOCOL or not shared:
            raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)


def _stale_epoch(member: ConsumerMember, knows_epochs: bool) -> ApiError:
    is_classic = member.metadata.classic or not knows_epochs
    return ApiError(Error.ILLEGAL_GENERATION if is_classic else Error.STALE_MEMBER_EPOCH)

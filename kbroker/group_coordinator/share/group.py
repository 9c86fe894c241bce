"""A share group (KIP-932) and ShareGroupHeartbeat. Members share partitions, so there is no
revocation, and a member gets its assignment at once."""

import logging
from functools import partial

from kbroker.group_coordinator.consumer.heartbeat import JOINING, LEAVING, NEW_MEMBER_INTERVAL_MS
from kbroker.group_coordinator.consumer.member_assignment import by_topic_id
from kbroker.group_coordinator.group import ClientInfo, unknown_member
from kbroker.group_coordinator.share.assignment import refresh_assignments
from kbroker.group_coordinator.share.metadata import ShareGroupMetadata, ShareMember
from kbroker.group_coordinator.share.partition_states import replace_partition_states
from kbroker.group_coordinator.share_records import (
    ShareEpochKey,
    ShareMemberKey,
    ShareMemberMetadata,
)
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import Assignment, PartitionsOfTopic
from kbroker.protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)
from kbroker.replication.state_log import BatchDraft
from kbroker.system.steps import Steps

logger = logging.getLogger(__name__)


class ShareGroup(ShareGroupMetadata):
    def start_timers(self) -> Steps[None]:
        for member in self.members.values():
            self._keep_alive(member)
        yield None

    def delete(self, draft: BatchDraft) -> Steps[None]:
        last = [(ShareEpochKey(self.id), None)]
        return replace_partition_states(self, lambda _: True, {}, draft, last)

    def share_heartbeat(
        self, request: ShareGroupHeartbeatRequest, client: ClientInfo
    ) -> ShareGroupHeartbeatResponse:
        member_id, names = request.member_id, request.subscribed_topic_names
        known = self._known_member(request)
        if known and request.member_epoch == LEAVING:
            self._remove(known, "it left")
            return ShareGroupHeartbeatResponse(member_id=member_id, member_epoch=LEAVING)

        old = known.metadata if known else ShareMemberMetadata()
        topics = old.topic_names if names is None else sorted(set(names))
        metadata = ShareMemberMetadata(request.rack_id or old.rack_id, *client, topics)
        if metadata != old:
            self.host.write([(ShareMemberKey(self.id, member_id), metadata)])
        refresh_assignments(self, is_epoch_new=topics != old.topic_names)
        member = self.members[member_id]
        self._keep_alive(member)

        assigned = self.assignments.get(member_id, set())
        interval_ms = self.host.group_config(self.id).share_heartbeat_interval_ms
        if self.is_assigning and not known:
            interval_ms = min(interval_ms, NEW_MEMBER_INTERVAL_MS)
        response = ShareGroupHeartbeatResponse(
            0, 0, None, member_id, self.stored.epoch, interval_ms
        )
        if names is not None or assigned != member.assigned or request.member_epoch != member.epoch:
            response.assignment = Assignment([PartitionsOfTopic(*t) for t in by_topic_id(assigned)])
        if member.epoch != self.stored.epoch:
            member.previous_epoch, member.epoch = request.member_epoch, self.stored.epoch
        member.assigned = assigned
        return response

    def _keep_alive(self, member: ShareMember) -> None:
        timeout_ms = self.host.group_config(self.id).share_session_timeout_ms
        on_expiry = partial(self._remove, member, "its session timed out")
        self.host.set_timer((self.id, self.type, member.id), timeout_ms, on_expiry)

    def _known_member(self, request: ShareGroupHeartbeatRequest) -> ShareMember | None:
        member, epoch = self.members.get(request.member_id), request.member_epoch
        if member is None:
            if epoch != LEAVING and len(self.members) >= self.host.config.max_share_group_size:
                raise ApiError(Error.GROUP_MAX_SIZE_REACHED, "The group is full.")
            if epoch != JOINING:
                raise unknown_member()
            return None
        is_unsent = not member.epoch and epoch <= self.stored.epoch  # Since the last load.
        if epoch not in (JOINING, LEAVING, member.epoch, member.previous_epoch) and not is_unsent:
            raise ApiError(Error.FENCED_MEMBER_EPOCH, "That is not the member's epoch.")
        return member

    def _remove(self, member: ShareMember, reason: str) -> None:
        logger.info("member %r is out of group %r: %s", member.id, self.id, reason)
        self.host.cancel_timer((self.id, self.type, member.id))
        self.host.write([(ShareMemberKey(self.id, member.id), None)])
        refresh_assignments(self, is_epoch_new=True)

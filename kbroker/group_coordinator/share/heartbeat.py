"""Members joining, staying in and leaving a share group. Nothing has to be given up before it is
shared, so a member has its partitions at once."""

import logging
from functools import partial

from kbroker.group_coordinator.consumer.heartbeat import JOINING, LEAVING, NEWCOMER_INTERVAL_MS
from kbroker.group_coordinator.consumer.member_assignment import by_topic_id
from kbroker.group_coordinator.host import ClientInfo
from kbroker.group_coordinator.records import GroupRecord
from kbroker.group_coordinator.share.assignment import refresh_shares
from kbroker.group_coordinator.share.group import ShareGroup, ShareMember
from kbroker.group_coordinator.share.records import ShareMemberKey, ShareMemberMetadata
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.consumer_group_heartbeat import Assignment, PartitionsOfTopic
from kbroker.protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)

logger = logging.getLogger(__name__)


def heartbeat(
    group: ShareGroup, request: ShareGroupHeartbeatRequest, client: ClientInfo
) -> ShareGroupHeartbeatResponse:
    member_id, names = request.member_id, request.subscribed_topic_names
    known = _known_member(group, request)
    if known and request.member_epoch == LEAVING:
        _remove(group, known, "it left")
        return ShareGroupHeartbeatResponse(member_id=member_id, member_epoch=LEAVING)

    old = known.profile if known else ShareMemberMetadata()
    topics = old.topic_names if names is None else sorted(set(names))
    profile = ShareMemberMetadata(request.rack_id or old.rack_id, *client, topics)
    changes: list[GroupRecord] = [(ShareMemberKey(group.id, member_id), profile)] * (profile != old)
    _change(group, changes, is_epoch_new=topics != old.topic_names)
    member = group.members[member_id]
    keep_alive(group, member)

    share, interval_ms = (
        group.shares.get(member_id, set()),
        group.host.group_config(group.id).share_heartbeat_interval_ms,
    )
    if group.is_assigning and not known:
        interval_ms = min(interval_ms, NEWCOMER_INTERVAL_MS)
    response = ShareGroupHeartbeatResponse(0, 0, None, member_id, group.stored.epoch, interval_ms)
    if names is not None or share != member.assigned or request.member_epoch != member.epoch:
        response.assignment = Assignment([PartitionsOfTopic(*t) for t in by_topic_id(share)])
    if member.epoch != group.stored.epoch:
        member.previous_epoch, member.epoch = request.member_epoch, group.stored.epoch
    member.assigned = share
    return response


def keep_alive(group: ShareGroup, member: ShareMember) -> None:
    timeout_ms = group.host.group_config(group.id).share_session_timeout_ms
    on_expiry = partial(_remove, group, member, "its session timed out")
    group.host.set_timer((group.id, group.type, member.id), timeout_ms, on_expiry)


def _known_member(group: ShareGroup, request: ShareGroupHeartbeatRequest) -> ShareMember | None:
    member, epoch = group.members.get(request.member_id), request.member_epoch
    if member is None:
        if epoch != LEAVING and len(group.members) >= group.host.config.max_share_group_size:
            raise ApiError(Error.GROUP_MAX_SIZE_REACHED, "The group is full.")
        if epoch != JOINING:
            raise ApiError(Error.UNKNOWN_MEMBER_ID, "The group has no such member.")
        return None
    is_untold = not member.epoch and epoch <= group.stored.epoch  # By this coordinator.
    if epoch not in (JOINING, LEAVING, member.epoch, member.previous_epoch) and not is_untold:
        raise ApiError(Error.FENCED_MEMBER_EPOCH, "That is not the member's epoch.")
    return member


def _remove(group: ShareGroup, member: ShareMember, reason: str) -> None:
    logger.info("member %r is out of group %r: %s", member.id, group.id, reason)
    group.host.cancel_timer((group.id, group.type, member.id))
    _change(group, [(ShareMemberKey(group.id, member.id), None)], is_epoch_new=True)


def _change(group: ShareGroup, records: list[GroupRecord], *, is_epoch_new: bool) -> None:
    """Stores the records, and brings the epoch and the shares up to date with them."""
    group.host.write(records)
    refresh_shares(group, is_epoch_new=is_epoch_new)

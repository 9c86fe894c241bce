"""What members of a classic group ask once they have joined."""

from kbroker.group_coordinator.classic.group import ClassicGroup, ClassicGroupState
from kbroker.group_coordinator.classic.join import withdraw_promise
from kbroker.group_coordinator.classic.members import ClassicMember, SyncReply
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.leave_group import LeavingMember
from kbroker.protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(group: ClassicGroup, request: SyncGroupRequest, reply: SyncReply) -> None:
    member = current_member(
        group, request.member_id, request.group_instance_id, request.generation_id
    )
    if request.protocol_type not in (None, group.protocol_type):
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    if request.protocol_name not in (None, group.protocol_name):
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)
    if group.state is ClassicGroupState.PREPARING:
        raise ApiError(Error.REBALANCE_IN_PROGRESS)
    group.note_synced(member)
    if group.state is ClassicGroupState.STABLE:
        reply(group.sync_response(member))
        return
    group.answer_sync(member, SyncGroupResponse(error_code=Error.REBALANCE_IN_PROGRESS))
    member.awaiting_sync = reply
    if member.id == group.members.leader_id:
        group.assign({each.member_id: each.assignment for each in request.assignments})


def heartbeat(
    group: ClassicGroup, member_id: str, instance_id: str | None, generation: int
) -> None:
    group.keep_alive(current_member(group, member_id, instance_id, generation))
    if group.state is ClassicGroupState.PREPARING:
        raise ApiError(Error.REBALANCE_IN_PROGRESS)


def leave(group: ClassicGroup, leaving: list[LeavingMember]) -> list[Error]:
    errors = [_leave_one(group, each.member_id, each.group_instance_id) for each in leaving]
    if Error.NONE in errors and group.state is not ClassicGroupState.EMPTY:
        group.rebalance("a member left")
    return errors


def check_commit(
    group: ClassicGroup, member_id: str, instance_id: str | None, generation: int
) -> None:
    """A commit from a member also counts as its heartbeat."""
    if generation < 0 and group.state is ClassicGroupState.EMPTY:
        return  # The client assigns partitions itself, or is an admin tool.
    member = current_member(group, member_id, instance_id, generation)
    # Commits are accepted while the group prepares, since members commit what they give up.
    if group.state is ClassicGroupState.COMPLETING:
        raise ApiError(Error.REBALANCE_IN_PROGRESS)
    group.keep_alive(member)


def current_member(
    group: ClassicGroup, member_id: str, instance_id: str | None, generation: int
) -> ClassicMember:
    member = group.members.require(member_id, instance_id)
    if generation != group.generation:
        raise ApiError(Error.ILLEGAL_GENERATION)
    return member


def _leave_one(group: ClassicGroup, member_id: str, instance_id: str | None) -> Error:
    if member_id in group.members.pending_members:
        withdraw_promise(group, member_id)
        return Error.NONE
    # An admin tool names a static member by its instance id alone.
    if not member_id and (static := group.members.get_static(instance_id)):
        member_id = static.id
    try:
        group.remove(group.members.require(member_id, instance_id))
    except ApiError as refusal:
        return refusal.code
    return Error.NONE

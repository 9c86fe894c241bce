"""JoinGroup: how a new, known or returning static member (KIP-345) enters a classic group."""

from functools import partial

from kbroker.group_coordinator.classic.members import ClassicMember, JoinReply
from kbroker.group_coordinator.classic.state_machine import ClassicGroupState, ClassicStateMachine
from kbroker.group_coordinator.group import JoinCall, failed_join
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.join_group import JoinGroupRequest

# A client that gave up on its first join cannot leave, because it never learnt its id.
NEW_MEMBER_TIMEOUT_MS = 5 * 60 * 1000
MEMBER_ID_REQUIRED_SINCE = 4
_SKIP_ASSIGNMENT_SINCE = 9

MAX_PENDING_MEMBERS = 10_000  # Per group: ids that were issued and not yet used to join.


def join(group: ClassicStateMachine, call: JoinCall, reply: JoinReply) -> None:
    request, version, client, _ = call
    members, instance_id = group.members, request.group_instance_id
    if not _is_within_max_size(group, request):
        if member := members.get(request.member_id):
            group.remove(member)
            group.complete_join_if_ready()
        reply(failed_join(Error.GROUP_MAX_SIZE_REACHED))
        return
    _check_protocols(group, request)
    if request.member_id in members.pending_members and instance_id is None:
        _add(group, call, request.member_id, reply)
    elif request.member_id:
        _rejoin(group, members.require(request.member_id, instance_id), request, reply)
    elif returning := members.get_static(instance_id):
        _replace_static(group, returning, call, reply)
    elif instance_id is not None:
        _add(group, call, group.host.new_member_id(instance_id), reply)
    elif version < MEMBER_ID_REQUIRED_SINCE:
        _add(group, call, group.host.new_member_id(client.id), reply)
    else:
        if len(members.pending_members) >= MAX_PENDING_MEMBERS:
            raise ApiError(Error.GROUP_MAX_SIZE_REACHED)
        member_id = group.host.new_member_id(client.id)
        members.pending_members.add(member_id)
        on_expiry = partial(_expire_pending_member, group, member_id)
        group.host.set_timer(group.session_key(member_id), request.session_timeout_ms, on_expiry)
        reply(failed_join(Error.MEMBER_ID_REQUIRED, member_id))


def remove_pending_member(group: ClassicStateMachine, member_id: str) -> None:
    group.host.cancel_timer(group.session_key(member_id))
    group.members.pending_members.discard(member_id)


def _expire_pending_member(group: ClassicStateMachine, member_id: str) -> None:
    remove_pending_member(group, member_id)
    group.complete_join_if_ready()


def _is_within_max_size(group: ClassicStateMachine, request: JoinGroupRequest) -> bool:
    members, limit = group.members, group.host.config.max_group_size
    member = members.get(request.member_id) or members.get_static(request.group_instance_id)
    if group.state is ClassicGroupState.PREPARING:
        # Only those who have joined count, so that a group can shrink to a lowered limit.
        return member in members.awaiting_join or len(members.awaiting_join) < limit
    return member is not None or len(members) < limit


def _check_protocols(group: ClassicStateMachine, request: JoinGroupRequest) -> None:
    if group.members:
        fits = request.protocol_type == group.protocol_type and any(
            group.members.all_support(protocol.name) for protocol in request.protocols
        )
    else:
        fits = bool(request.protocol_type and request.protocols)
    if not fits:
        raise ApiError(Error.INCONSISTENT_GROUP_PROTOCOL)


def _add(group: ClassicStateMachine, call: JoinCall, member_id: str, reply: JoinReply) -> None:
    request, _, client, _ = call
    member = ClassicMember(member_id, request.group_instance_id, client, 0, 0, {}, is_new=True)
    group.protocol_type = request.protocol_type
    group.members.add(member)
    _update(group, member, request)
    _await_join(group, member, reply)
    group.keep_alive(member, NEW_MEMBER_TIMEOUT_MS)
    group.note_new_member()
    group.rebalance("a member joined")


def _rejoin(
    group: ClassicStateMachine, member: ClassicMember, request: JoinGroupRequest, reply: JoinReply
) -> None:
    is_unchanged = list(member.protocols.items()) == list(_protocols_of(request).items())
    # A leader rejoins to have a new assignment made, such as after a topic grew.
    is_follower = member.id != group.members.leader_id
    if is_unchanged and (
        group.state is ClassicGroupState.COMPLETING
        or (group.state is ClassicGroupState.STABLE and is_follower)
    ):
        reply(group.join_response(member))
        return
    _update(group, member, request)
    _await_join(group, member, reply)
    group.rebalance("a member rejoined")


def _replace_static(
    group: ClassicStateMachine, member: ClassicMember, call: JoinCall, reply: JoinReply
) -> None:
    """A static member returns under a new id, keeps its assignment and fences the old id."""
    old_leader_id = group.members.leader_id or ""
    group.end_session(member, Error.FENCED_INSTANCE_ID)
    group.members.rename(member, group.host.new_member_id(member.instance_id or ""))
    _update(group, member, call.request)
    group.keep_alive(member)
    if (
        group.state is not ClassicGroupState.STABLE
        or group.members.vote_on_protocol() != group.protocol_name
    ):
        _await_join(group, member, reply)
        group.rebalance("a static member returned")
        return
    group.store()
    response = group.join_response(member)
    if call.version >= _SKIP_ASSIGNMENT_SINCE:
        response.skip_assignment = response.leader == member.id
    else:
        # The member must not act as the leader: a stable group would ignore its assignment.
        response.leader, response.members = old_leader_id, []
    reply(response)


def _update(group: ClassicStateMachine, member: ClassicMember, request: JoinGroupRequest) -> None:
    group.members.set_protocols(member, _protocols_of(request))
    member.session_timeout_ms = request.session_timeout_ms
    member.rebalance_timeout_ms = request.rebalance_timeout_ms


def _await_join(group: ClassicStateMachine, member: ClassicMember, reply: JoinReply) -> None:
    # An earlier join must be answered, or it would block its connection for good.
    if earlier := group.members.awaiting_join.get(member):
        earlier(failed_join(Error.REBALANCE_IN_PROGRESS, member.id))
    group.members.awaiting_join[member] = reply


def _protocols_of(request: JoinGroupRequest) -> dict[str, bytes]:
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    return protocols

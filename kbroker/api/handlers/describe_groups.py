"""DescribeGroups shows classic groups and their members."""

from kbroker.api.acl_rules import on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.group_coordinator.classic.group import ClassicGroup
from kbroker.group_coordinator.classic.state_machine import ClassicGroupState
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_groups import (
    DescribedGroup,
    DescribedMember,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps

_NOT_FOUND_ERROR_SINCE = 6


def handle(request: DescribeGroupsRequest, call: Call) -> Steps[Outcome[DescribeGroupsResponse]]:
    response = DescribeGroupsResponse()
    shards = []
    for group_id in request.groups:
        yield None
        try:
            shards.append(call.groups.shard_of(group_id))
        except ApiError as error:
            response.groups.append(DescribedGroup(error.code, group_id=group_id))
            continue
        group = shards[-1].find(group_id, ClassicGroup)
        described = _describe(group) if group else _absent(group_id, call)
        if request.include_authorized_operations and not described.error_code:
            described.authorized_operations = call.authorizer.operations_on(
                Resource.GROUP, group_id
            )
        response.groups.append(described)
    return call.defer(reply_after_all([shard.log for shard in shards], response))


def error_response(
    request: DescribeGroupsRequest, error: ApiError, call: Call
) -> Steps[DescribeGroupsResponse]:
    groups = yield from list_in_steps(
        DescribedGroup(error.code, group_id=each) for each in request.groups
    )
    return DescribeGroupsResponse(groups=groups)


def _describe(group: ClassicGroup) -> DescribedGroup:
    """During a rebalance, the protocol is not settled, and the assignments are the last ones."""
    is_stable = group.state is ClassicGroupState.STABLE
    return DescribedGroup(
        group_id=group.id,
        group_state=group.state,
        protocol_type=group.protocol_type,
        protocol_data=(is_stable and group.protocol_name) or "",
        members=[
            DescribedMember(
                member.id,
                member.instance_id,
                *member.client,
                group.metadata_of(member) if is_stable else b"",
                member.assignment,
            )
            for member in group.members
        ],
    )


def _absent(group_id: str, call: Call) -> DescribedGroup:
    if call.version < _NOT_FOUND_ERROR_SINCE:
        return DescribedGroup(group_id=group_id, group_state="Dead")
    return DescribedGroup(Error.GROUP_ID_NOT_FOUND, "There is no such group.", group_id, "Dead")


HANDLER = ApiHandler[DescribeGroupsRequest, DescribeGroupsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response,
        lambda r: r.groups,
        lambda r: r.groups,
        on_name(Operation.DESCRIBE, Resource.GROUP),
    ),
    duplicate_keys=lambda r: r.groups,
)

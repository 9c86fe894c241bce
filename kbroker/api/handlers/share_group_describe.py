"""ShareGroupDescribe shows share groups, their members and their assignments (KIP-932)."""

from kbroker.api.acl_rules import all_of, on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.handlers.consumer_group_describe import hide_unauthorized_topics, with_names
from kbroker.group_coordinator.share.group import ShareGroup
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.share_group_describe import (
    DescribedShareGroup,
    DescribedShareMember,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


def handle(
    request: ShareGroupDescribeRequest, call: Call
) -> Steps[Outcome[ShareGroupDescribeResponse]]:
    groups, logs = [], []
    for group_id in request.group_ids:
        yield None
        try:
            shard = call.groups.shard_of_named(group_id)
            logs.append(shard.log)
            groups.append((yield from _describe(shard.share_group(group_id), call)))
        except ApiError as error:
            groups.append(DescribedShareGroup(error.code, error.message, group_id))
            continue
        if request.include_authorized_operations:
            groups[-1].authorized_operations = call.authorizer.operations_on(
                Resource.GROUP, group_id
            )
    return call.defer(reply_after_all(logs, ShareGroupDescribeResponse(groups=groups)))


def error_response(
    request: ShareGroupDescribeRequest, error: ApiError, call: Call
) -> Steps[ShareGroupDescribeResponse]:
    groups = yield from list_in_steps(
        DescribedShareGroup(error.code, error.message, each) for each in request.group_ids
    )
    return ShareGroupDescribeResponse(groups=groups)


def _describe(group: ShareGroup, call: Call) -> Steps[DescribedShareGroup]:
    """Shows the group as it is at the first step."""
    epoch = group.stored.epoch
    described = DescribedShareGroup(0, None, group.id, group.state, epoch, epoch, "simple")
    members = [
        (each.id, each.epoch, each.metadata, each.assigned) for each in group.members.values()
    ]
    for member_id, member_epoch, metadata, assigned in members:
        described.members.append(
            DescribedShareMember(
                member_id,
                metadata.rack_id,
                member_epoch,
                metadata.client_id,
                metadata.client_host,
                metadata.topic_names,
                with_names(assigned, call),
            )
        )
        yield None
    return described


HANDLER = ApiHandler[ShareGroupDescribeRequest, ShareGroupDescribeResponse](
    handle,
    error_response,
    acl=all_of(
        hide_unauthorized_topics,
        per_item(
            error_response,
            lambda r: r.group_ids,
            lambda r: r.groups,
            on_name(Operation.DESCRIBE, Resource.GROUP),
        ),
    ),
    duplicate_keys=lambda r: r.group_ids,
)

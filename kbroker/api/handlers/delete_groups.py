"""DeleteGroups deletes empty groups with their offsets (KIP-229)."""

from kbroker.api.acl_rules import on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, always
from kbroker.group_coordinator.deletion import delete_group
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_groups import (
    DeletedGroup,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import distinct_in_steps, list_in_steps
from kbroker.system.steps import Steps


def handle(request: DeleteGroupsRequest, call: Call) -> Steps[Outcome[DeleteGroupsResponse]]:
    response = DeleteGroupsResponse()
    logs = []
    for group_id in dict.fromkeys(request.groups_names):
        code = Error.NONE
        try:
            shard = call.groups.shard_of(group_id)
            logs.append(shard.log)
            yield from delete_group(shard, group_id)
        except ApiError as error:
            code = error.code
        response.results.append(DeletedGroup(group_id, code))
        yield None
    return call.defer(reply_after_all(logs, response))


def error_response(
    request: DeleteGroupsRequest, error: ApiError, call: Call
) -> Steps[DeleteGroupsResponse]:
    names = yield from distinct_in_steps(request.groups_names)
    results = yield from list_in_steps(DeletedGroup(each, error.code) for each in names)
    return DeleteGroupsResponse(results=results)


HANDLER = ApiHandler[DeleteGroupsRequest, DeleteGroupsResponse](
    handle,
    error_response,
    acl=per_item(
        error_response,
        lambda r: r.groups_names,
        lambda r: r.results,
        on_name(Operation.DELETE, Resource.GROUP),
    ),
    is_audited=always,
)

"""ListGroups lists the groups that this broker coordinates, by state (KIP-518) and by type."""

from functools import partial

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, ResponseHook, code_only
from kbroker.protocol.messages.list_groups import ListedGroup, ListGroupsRequest, ListGroupsResponse
from kbroker.replication.state_log import reply_after_all
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import CHUNK_ITEMS, chunks, filter_in_steps
from kbroker.system.steps import Steps


def handle(request: ListGroupsRequest, call: Call) -> Steps[Outcome[ListGroupsResponse]]:
    states = {state.strip().lower() for state in request.states_filter}
    types = {name.lower() for name in request.types_filter}
    shards = call.groups.shards.all_loaded()
    groups = []
    for shard in shards:
        for chunk in chunks(list(shard.groups)):
            for group_id in chunk:
                group = shard.groups.get(group_id)
                if group is None or (types and group.type not in types):
                    continue
                state = group.state
                if not states or state.lower() in states:
                    groups.append(ListedGroup(group_id, group.protocol_type, state, group.type))
                if len(group.members) > CHUNK_ITEMS:  # Its state depends on every member.
                    yield None
            yield None
    return call.defer(
        reply_after_all([shard.log for shard in shards], ListGroupsResponse(groups=groups))
    )


def _authorize(request: ListGroupsRequest, call: Call) -> ResponseHook[ListGroupsResponse] | None:
    may_describe = partial(call.authorizer.may, Operation.DESCRIBE)

    def hide_groups(response: ListGroupsResponse) -> Steps[None]:
        response.groups = yield from filter_in_steps(
            lambda each: may_describe(Resource.GROUP, each.group_id), response.groups
        )

    return None if may_describe(Resource.CLUSTER) else hide_groups


HANDLER = ApiHandler[ListGroupsRequest, ListGroupsResponse](
    handle, code_only(ListGroupsResponse), acl=_authorize
)

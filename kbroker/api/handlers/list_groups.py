"""ListGroups."""

import asyncio

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.list_groups import ListedGroup, ListGroupsRequest, ListGroupsResponse
from kbroker.replication.state_log import reply_after_all
from kbroker.system.bulk import CHUNK_ITEMS, chunks
from kbroker.system.steps import Steps


def handle(
    request: ListGroupsRequest, call: Call
) -> Steps[ListGroupsResponse | asyncio.Future[ListGroupsResponse]]:
    states = {state.strip().lower() for state in request.states_filter}
    types = {name.lower() for name in request.types_filter}
    shards = call.services.groups.shards.all_loaded()
    groups = []
    for shard in shards:
        for chunk in chunks([*shard.groups, *shard.share_groups]):
            for group_id in chunk:
                group = shard.groups.get(group_id) or shard.share_groups.get(group_id)
                if group is None or (types and group.type not in types):
                    continue
                state = group.state
                if not states or state.lower() in states:
                    groups.append(ListedGroup(group_id, group.protocol_type, state, group.type))
                if len(group.members) > CHUNK_ITEMS:  # Its state is read from all of them.
                    yield None
            yield None
    return reply_after_all([shard.log for shard in shards], ListGroupsResponse(groups=groups))


def refuse(request: ListGroupsRequest, refusal: ApiError, call: Call) -> ListGroupsResponse:
    return ListGroupsResponse(error_code=refusal.code)

"""DescribePositions, kbroker's own API: one group's positions, or all of this broker's."""

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.group_coordinator.positions import all_positions, group_positions
from kbroker.protocol.messages.describe_positions import (
    DescribePositionsRequest,
    DescribePositionsResponse,
)
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import filter_in_steps
from kbroker.system.steps import Steps


def handle(request: DescribePositionsRequest, call: Call) -> Steps[DescribePositionsResponse]:
    if (name := request.group_id) is None:
        return (yield from all_positions(call.replicas, call.groups))
    group = yield from group_positions(call.groups.shard_of(name), name)
    count, may_see = len(group.topics), call.authorizer.may_see
    group.topics = yield from filter_in_steps(lambda each: may_see(each.name), group.topics)
    return DescribePositionsResponse(has_hidden_topics=len(group.topics) < count, groups=[group])


def _authorize(request: DescribePositionsRequest, call: Call) -> None:
    if request.group_id is None:
        call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    else:
        call.require(Operation.DESCRIBE, Resource.GROUP, request.group_id)


HANDLER = ApiHandler[DescribePositionsRequest, DescribePositionsResponse](
    handle, code_only(DescribePositionsResponse), acl=_authorize
)

"""AlterPartitionReassignments starts or cancels moves of replicas between brokers (KIP-455)."""

from collections.abc import Iterator
from itertools import repeat

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task, status_of
from kbroker.controller.administration import ClusterAdministration
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    MovedPartition,
    MovedTopic,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


@in_task
async def handle(
    request: AlterPartitionReassignmentsRequest, call: Call
) -> AlterPartitionReassignmentsResponse:
    moves = await paced(
        list_in_steps(
            ((t.name, p.partition_index), p.replicas) for t in request.topics for p in t.partitions
        )
    )
    outcomes = await ClusterAdministration(call.controller, call.config).reassign(
        moves, keeps_factor=not request.allow_replication_factor_change
    )
    return AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change,
        error_message=None if moves else "",
        responses=await paced(_results(request, iter(outcomes))),
    )


def error_response(
    request: AlterPartitionReassignmentsRequest, error: ApiError, call: Call
) -> Steps[AlterPartitionReassignmentsResponse]:
    return AlterPartitionReassignmentsResponse(
        error_code=error.code,
        error_message=error.message,
        responses=(yield from _results(request, repeat(error))),
    )


def _results(
    request: AlterPartitionReassignmentsRequest, outcomes: Iterator[ApiError | None]
) -> Steps[list[MovedTopic]]:
    topics = []
    for topic in request.topics:
        results = yield from list_in_steps(
            MovedPartition(p.partition_index, *status_of(next(outcomes))) for p in topic.partitions
        )
        topics.append(MovedTopic(topic.name, results))
        yield None
    return topics


HANDLER = ApiHandler[AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER), is_audited=always
)

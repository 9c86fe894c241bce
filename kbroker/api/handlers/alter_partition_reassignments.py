"""AlterPartitionReassignments."""

from collections.abc import Iterator
from itertools import repeat

from kbroker.api.call import Call
from kbroker.controller.administration import ClusterAdministration
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    MovedPartition,
    MovedTopic,
)
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


async def handle(
    request: AlterPartitionReassignmentsRequest, call: Call
) -> AlterPartitionReassignmentsResponse:
    moves = await paced(
        list_in_steps(
            ((t.name, p.partition_index), p.replicas) for t in request.topics for p in t.partitions
        )
    )
    outcomes = await ClusterAdministration(call.services.controller, call.services.config).reassign(
        moves, keeps_factor=not request.allow_replication_factor_change
    )
    return AlterPartitionReassignmentsResponse(
        allow_replication_factor_change=request.allow_replication_factor_change,
        error_message=None if moves else "",
        responses=await paced(_results(request, iter(outcomes))),
    )


def refuse(
    request: AlterPartitionReassignmentsRequest, refusal: ApiError, call: Call
) -> Steps[AlterPartitionReassignmentsResponse]:
    return AlterPartitionReassignmentsResponse(
        error_code=refusal.code,
        error_message=refusal.message,
        responses=(yield from _results(request, repeat(refusal))),
    )


def _results(
    request: AlterPartitionReassignmentsRequest, outcomes: Iterator[ApiError | None]
) -> Steps[list[MovedTopic]]:
    def result(index: int) -> MovedPartition:
        if refusal := next(outcomes):
            return MovedPartition(index, refusal.code, refusal.message)
        return MovedPartition(index, Error.NONE, None)

    topics = []
    for topic in request.topics:
        results = yield from list_in_steps(
            result(each.partition_index) for each in topic.partitions
        )
        topics.append(MovedTopic(topic.name, results))
        yield None
    return topics

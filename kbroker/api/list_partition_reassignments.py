"""ListPartitionReassignments."""

from kbroker.api.call import Call
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    MovingPartition,
    MovingTopic,
    WantedMoves,
)


async def handle(
    request: ListPartitionReassignmentsRequest, call: Call
) -> ListPartitionReassignmentsResponse:
    await call.services.controller.refresh()  # Or a move that has just begun would seem over.
    image, wanted = call.services.image, request.topics
    if wanted is None:
        wanted = [
            WantedMoves(t.name, [p.index for p in t.partitions]) for t in image.topics.values()
        ]
    response = ListPartitionReassignmentsResponse(error_message=None)
    for topic in wanted:
        moving = [
            MovingPartition(index, state.replicas, state.adding, state.removing)
            for index in topic.partition_indexes
            if (state := image.state_of(topic.name, index)) and (state.adding or state.removing)
        ]
        response.topics += [MovingTopic(topic.name, moving)] if moving else []
    return response


def refuse(
    request: ListPartitionReassignmentsRequest, refusal: RefusalError, call: Call
) -> ListPartitionReassignmentsResponse:
    return ListPartitionReassignmentsResponse(0, refusal.code, refusal.message)

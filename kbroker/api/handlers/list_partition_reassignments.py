"""ListPartitionReassignments lists the reassignments that are under way (KIP-455)."""

from collections.abc import Iterable

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message, in_task
from kbroker.protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    MovingPartition,
    MovingTopic,
)
from kbroker.security.acls import Operation
from kbroker.system.scheduler import Pacer


@in_task
async def handle(
    request: ListPartitionReassignmentsRequest, call: Call
) -> ListPartitionReassignmentsResponse:
    await call.controller.refresh()  # A stale image would hide a move that has just begun.
    image, pacer = call.image, Pacer()
    wanted: Iterable[tuple[str, Iterable[int]]]
    if request.topics is None:
        wanted = ((each.name, range(len(each.partitions))) for each in list(image.topics.values()))
    else:
        wanted = ((each.name, each.partition_indexes) for each in request.topics)
    response = ListPartitionReassignmentsResponse(error_message=None)
    for name, indexes in wanted:
        moving = []
        for index in indexes:
            if (state := image.state_of(name, index)) and (
                state.adding_replicas or state.removing_replicas
            ):
                moving.append(
                    MovingPartition(
                        index, state.replicas, state.adding_replicas, state.removing_replicas
                    )
                )
            await pacer.breathe()
        await pacer.breathe()
        response.topics += [MovingTopic(name, moving)] if moving else []
    return response


HANDLER = ApiHandler[ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse](
    handle, code_and_message(ListPartitionReassignmentsResponse), acl=on_cluster(Operation.DESCRIBE)
)

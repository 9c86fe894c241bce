"""FindRecords."""

from kbroker.api.call import Call
from kbroker.delivery.search import Search
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.find_records import (
    FindRecordsRequest,
    FindRecordsResponse,
    FoundPartition,
)
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


async def handle(request: FindRecordsRequest, call: Call) -> FindRecordsResponse:
    search, response = Search(request, call.services.indexer), FindRecordsResponse()
    for wanted in {each.index: each for each in request.partitions}.values():
        try:
            partition = call.services.replicas.leading(request.topic, wanted.index)
            found = await search.through(partition, wanted)
            found.topic_id = partition.log.topic_id
            response.partitions.append(found)
        except RefusalError as refusal:
            response.partitions.append(FoundPartition(wanted.index, refusal.code, refusal.message))
    return response


def refuse(
    request: FindRecordsRequest, refusal: RefusalError, call: Call
) -> Steps[FindRecordsResponse]:
    refused = yield from list_in_steps(
        FoundPartition(each.index, refusal.code, refusal.message) for each in request.partitions
    )
    return FindRecordsResponse(partitions=refused)

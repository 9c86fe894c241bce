"""FindRecords, kbroker's own API: searches the partitions that this broker leads."""

from functools import partial
from math import inf

from kbroker.api.call import CallContext
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.request_quotas import charge_or_throttle, read_quota
from kbroker.extensions.search.key_indexer import KeyIndexer
from kbroker.extensions.search.log_search import LogSearch, size_of
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.find_records import (
    FindRecordsRequest,
    FindRecordsResponse,
    FoundPartition,
)
from kbroker.replication.replica_manager import ReplicaManager
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


async def _handle(
    replicas: ReplicaManager, indexer: KeyIndexer, request: FindRecordsRequest, call: CallContext
) -> FindRecordsResponse:
    quota = read_quota(call)
    # A search passes its limit by one record, so half of the allowance is left for that.
    search = LogSearch(request, indexer, quota.allowance_bytes / 2 if quota else inf)
    response = FindRecordsResponse()
    for wanted in {each.index: each for each in request.partitions}.values():
        try:
            partition = replicas.leading(request.topic, wanted.index)
            found = await search.search_partition(partition, wanted)
            found.topic_id = partition.log.topic_id
            response.partitions.append(found)
        except ApiError as error:
            response.partitions.append(FoundPartition(wanted.index, error.code, error.message))
    if quota and (delay_ms := charge_or_throttle(quota, await paced(_size(response)), call)):
        # An empty reply would say that there is no such record.
        message = f"The quota consumer_byte_rate allows this read in {delay_ms} ms."
        throttled = ApiError(Error.THROTTLING_QUOTA_EXCEEDED, message)
        response = await paced(error_response(request, throttled, call))
        response.throttle_time_ms = delay_ms
    return response


def error_response(
    request: FindRecordsRequest, error: ApiError, call: CallContext
) -> Steps[FindRecordsResponse]:
    refused = yield from list_in_steps(
        FoundPartition(each.index, error.code, error.message) for each in request.partitions
    )
    return FindRecordsResponse(partitions=refused)


def _size(response: FindRecordsResponse) -> Steps[int]:
    size = 0
    for partition in response.partitions:
        size += sum((yield from list_in_steps(map(size_of, partition.records))))
        yield None
    return size


def _authorize(request: FindRecordsRequest, call: CallContext) -> None:
    call.require(Operation.READ, Resource.TOPIC, request.topic)


def new_handler(
    replicas: ReplicaManager, indexer: KeyIndexer
) -> ApiHandler[FindRecordsRequest, FindRecordsResponse]:
    return ApiHandler[FindRecordsRequest, FindRecordsResponse](
        in_task(partial(_handle, replicas, indexer)), error_response, acl=_authorize
    )

"""WriteTxnMarkers appends markers, for a remote coordinator or for a tool that aborts by hand."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.partition_sets import sorted_partitions
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.markers import EndTransactionMarker
from kbroker.protocol.messages.common import PartitionError, TopicErrors, by_topic
from kbroker.protocol.messages.write_txn_markers import (
    MarkerToWrite,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
    WrittenMarker,
)
from kbroker.replication.partition import Partition
from kbroker.security.acls import Operation
from kbroker.system.bulk import group_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps
from kbroker.transactions.marker_writer import write_markers
from kbroker.transactions.metadata import TopicPartition

_NEW_EPOCH_SINCE = 2  # A version of transactions, not of this API.

# By producer id: the markers of one producer share an answer.
_Errors = defaultdict[int, dict[TopicPartition, Error]]


@in_task
async def handle(request: WriteTxnMarkersRequest, call: Call) -> WriteTxnMarkersResponse:
    errors: _Errors = defaultdict(dict)
    pacer = Pacer()
    for wanted in request.markers:
        marker = EndTransactionMarker(
            wanted.producer_id,
            wanted.producer_epoch,
            wanted.transaction_result,
            wanted.coordinator_epoch,
        )
        now_ms, check = call.scheduler.clock.now_ms(), partial(_reject_if_late, wanted)
        written = await write_markers(call.replicas, marker, _keys(wanted), now_ms, check)
        errors[wanted.producer_id] |= written
        await pacer.breathe()
    return _respond(errors)


def error_response(
    request: WriteTxnMarkersRequest, error: ApiError, call: Call
) -> Steps[WriteTxnMarkersResponse]:
    results = []
    for markers in (yield from group_in_steps(request.markers, lambda each: each.producer_id)):
        named: list[tuple[str, list[int]]] = []
        for marker in markers:
            named += yield from list_in_steps((t.name, t.partition_indexes) for t in marker.topics)
            yield None
        topics = []
        for each in (yield from sorted_partitions(named)):
            errors = yield from list_in_steps(
                PartitionError(i, error.code) for i in each.partitions
            )
            topics.append(TopicErrors(each.topic, errors))
            yield None
        results.append(WrittenMarker(markers[0].producer_id, topics))
    return WriteTxnMarkersResponse(results)


def _keys(wanted: MarkerToWrite) -> dict[TopicPartition, None]:
    return {(each.name, index): None for each in wanted.topics for index in each.partition_indexes}


def _reject_if_late(wanted: MarkerToWrite, partition: Partition) -> None:
    """Under KIP-890 a marker has the epoch after its transaction's. One with the epoch of the open
    transaction belongs to the one before, and must not end this one."""
    is_open = partition.log.producers.is_in_transaction(wanted.producer_id, wanted.producer_epoch)
    if is_open and wanted.transaction_version >= _NEW_EPOCH_SINCE:
        raise ApiError(Error.INVALID_PRODUCER_EPOCH)


def _respond(errors: _Errors) -> WriteTxnMarkersResponse:
    return WriteTxnMarkersResponse([_result(*each) for each in errors.items()])


def _result(producer_id: int, errors: Mapping[TopicPartition, Error]) -> WrittenMarker:
    topics = [
        TopicErrors(each.topic, [PartitionError(i, errors[each.topic, i]) for i in each.partitions])
        for each in by_topic(errors)
    ]
    return WrittenMarker(producer_id, topics)


HANDLER = ApiHandler[WriteTxnMarkersRequest, WriteTxnMarkersResponse](
    handle,
    error_response,
    acl=on_cluster(Operation.CLUSTER_ACTION, Operation.ALTER),
    # Coordinators send markers for every transaction.
    is_audited=lambda _, call: not call.is_from_other_broker(),
)

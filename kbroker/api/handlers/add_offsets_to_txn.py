"""AddOffsetsToTxn adds a group's partition of `__consumer_offsets` to a transaction."""

from kbroker.api.acl_rules import all_of, on_group, on_transactional_id
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.transaction_errors import fenced_as
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.add_offsets_to_txn import (
    AddOffsetsToTxnRequest,
    AddOffsetsToTxnResponse,
)
from kbroker.rpc.coordinator_lookup import partition_for
from kbroker.security.acls import Operation
from kbroker.transactions.metadata import ProducerIdAndEpoch

_FENCED_SINCE = 2


@in_task
async def handle(request: AddOffsetsToTxnRequest, call: Call) -> AddOffsetsToTxnResponse:
    # The topic may not exist yet: a producer looks for the group's coordinator afterwards.
    count = len(call.replicas.of_topic(OFFSETS_TOPIC)) or call.config.offsets_partitions
    partition = OFFSETS_TOPIC, partition_for(request.group_id, count)
    producer = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    await call.transactions.add_partitions(request.transactional_id, producer, {partition})
    return AddOffsetsToTxnResponse()


def error_response(
    request: AddOffsetsToTxnRequest, error: ApiError, call: Call
) -> AddOffsetsToTxnResponse:
    code = fenced_as(error, knows_fenced=call.version >= _FENCED_SINCE)
    return AddOffsetsToTxnResponse(error_code=code)


HANDLER = ApiHandler[AddOffsetsToTxnRequest, AddOffsetsToTxnResponse](
    handle,
    error_response,
    acl=all_of(on_transactional_id(Operation.WRITE), on_group(Operation.READ)),
)

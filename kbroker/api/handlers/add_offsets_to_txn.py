"""AddOffsetsToTxn."""

from kbroker.api.call import Call
from kbroker.api.transaction_errors import fenced_as
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.add_offsets_to_txn import (
    AddOffsetsToTxnRequest,
    AddOffsetsToTxnResponse,
)
from kbroker.rpc.coordinator_lookup import partition_for
from kbroker.transactions.metadata import ProducerIdAndEpoch

_FENCED_SINCE = 2


async def handle(request: AddOffsetsToTxnRequest, call: Call) -> AddOffsetsToTxnResponse:
    services = call.services
    # The topic may not exist yet: a producer looks for the group's coordinator afterwards.
    count = len(services.replicas.of_topic(OFFSETS_TOPIC)) or services.config.offsets_partitions
    partition = OFFSETS_TOPIC, partition_for(request.group_id, count)
    producer = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    await services.transactions.add_partitions(request.transactional_id, producer, {partition})
    return AddOffsetsToTxnResponse()


def refuse(
    request: AddOffsetsToTxnRequest, refusal: ApiError, call: Call
) -> AddOffsetsToTxnResponse:
    code = fenced_as(refusal, knows_fenced=call.version >= _FENCED_SINCE)
    return AddOffsetsToTxnResponse(error_code=code)

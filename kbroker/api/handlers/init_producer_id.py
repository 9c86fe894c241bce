"""InitProducerId."""

from kbroker.api.call import Call
from kbroker.api.transaction_errors import fenced_as
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from kbroker.transactions.metadata import ProducerIdAndEpoch

_FENCED_SINCE = 4


async def handle(request: InitProducerIdRequest, call: Call) -> InitProducerIdResponse:
    current = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    if request.transactional_id == "" or (current.id == -1) != (current.epoch == -1):
        raise ApiError(Error.INVALID_REQUEST)
    if request.transactional_id is None:
        return InitProducerIdResponse(producer_id=await call.services.producer_ids.take())
    producer = await call.services.transactions.init_producer(
        request.transactional_id,
        request.transaction_timeout_ms,
        None if current.id == -1 else current,
    )
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)


def refuse(request: InitProducerIdRequest, refusal: ApiError, call: Call) -> InitProducerIdResponse:
    code = fenced_as(refusal, knows_fenced=call.version >= _FENCED_SINCE)
    return InitProducerIdResponse(error_code=code, producer_epoch=-1)

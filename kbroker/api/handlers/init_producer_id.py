"""InitProducerId gives a producer its id and epoch, and fences its predecessor."""

from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.transaction_errors import fenced_as
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps
from kbroker.transactions.metadata import ProducerIdAndEpoch

_FENCED_SINCE = 4


@in_task
async def handle(request: InitProducerIdRequest, call: Call) -> InitProducerIdResponse:
    current = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    if request.transactional_id == "" or (current.id == -1) != (current.epoch == -1):
        raise ApiError(Error.INVALID_REQUEST)
    if request.transactional_id is None:
        return InitProducerIdResponse(producer_id=await call.transactions.producer_ids.take())
    producer = await call.transactions.init_producer(
        request.transactional_id,
        request.transaction_timeout_ms,
        None if current.id == -1 else current,
    )
    return InitProducerIdResponse(producer_id=producer.id, producer_epoch=producer.epoch)


def error_response(
    request: InitProducerIdRequest, error: ApiError, call: Call
) -> InitProducerIdResponse:
    code = fenced_as(error, knows_fenced=call.version >= _FENCED_SINCE)
    return InitProducerIdResponse(error_code=code, producer_epoch=-1)


def _authorize(request: InitProducerIdRequest, call: Call) -> Steps[None]:
    if request.transactional_id is not None:
        call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id)
    elif not (yield from call.authorizer.may_write_some_topic()):
        call.require(Operation.IDEMPOTENT_WRITE, Resource.CLUSTER)


HANDLER = ApiHandler[InitProducerIdRequest, InitProducerIdResponse](
    handle, error_response, acl=_authorize
)

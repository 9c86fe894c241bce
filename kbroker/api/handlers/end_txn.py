"""EndTxn commits or aborts a transaction. Unlike Kafka, it responds only after the markers."""

from kbroker.api.acl_rules import on_transactional_id
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, in_task
from kbroker.api.transaction_errors import fenced_as
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.end_txn import EndTxnRequest, EndTxnResponse
from kbroker.security.acls import Operation
from kbroker.transactions.metadata import ProducerIdAndEpoch

_FENCED_SINCE = 2
_NEW_EPOCH_SINCE = 5


@in_task
async def handle(request: EndTxnRequest, call: Call) -> EndTxnResponse:
    producer = await call.transactions.end(
        request.transactional_id,
        ProducerIdAndEpoch(request.producer_id, request.producer_epoch),
        request.committed,
        with_new_epoch=call.version >= _NEW_EPOCH_SINCE,
    )
    return EndTxnResponse(producer_id=producer.id, producer_epoch=producer.epoch)


def error_response(request: EndTxnRequest, error: ApiError, call: Call) -> EndTxnResponse:
    return EndTxnResponse(error_code=fenced_as(error, knows_fenced=call.version >= _FENCED_SINCE))


HANDLER = ApiHandler[EndTxnRequest, EndTxnResponse](
    handle, error_response, acl=on_transactional_id(Operation.WRITE)
)

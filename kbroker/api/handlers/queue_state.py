"""QueueState."""

import asyncio

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.queue_state import QueueStateRequest, QueueStateResponse
from kbroker.share.persister import serve


def handle(
    request: QueueStateRequest, call: Call
) -> QueueStateResponse | asyncio.Future[QueueStateResponse]:
    return serve(call.services.groups, request)


def refuse(request: QueueStateRequest, refusal: ApiError, call: Call) -> QueueStateResponse:
    return QueueStateResponse(refusal.code, refusal.message)

"""UnregisterBroker."""

from kbroker.api.call import Call
from kbroker.controller.administration import Administration
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)


async def handle(request: UnregisterBrokerRequest, call: Call) -> UnregisterBrokerResponse:
    services = call.services
    await Administration(services.controller, services.config).unregister(request.broker_id)
    return UnregisterBrokerResponse()


def refuse(
    request: UnregisterBrokerRequest, refusal: RefusalError, call: Call
) -> UnregisterBrokerResponse:
    return UnregisterBrokerResponse(0, refusal.code, refusal.message)

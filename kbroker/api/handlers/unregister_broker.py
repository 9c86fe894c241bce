"""UnregisterBroker."""

from kbroker.api.call import Call
from kbroker.controller.administration import ClusterAdministration
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)


async def handle(request: UnregisterBrokerRequest, call: Call) -> UnregisterBrokerResponse:
    services = call.services
    await ClusterAdministration(services.controller, services.config).unregister(request.broker_id)
    return UnregisterBrokerResponse()


def refuse(
    request: UnregisterBrokerRequest, refusal: ApiError, call: Call
) -> UnregisterBrokerResponse:
    return UnregisterBrokerResponse(0, refusal.code, refusal.message)

"""UnregisterBroker."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task
from kbroker.controller.administration import ClusterAdministration
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)
from kbroker.security.acls import Operation


@in_task
async def handle(request: UnregisterBrokerRequest, call: Call) -> UnregisterBrokerResponse:
    await ClusterAdministration(call.controller, call.config).unregister(request.broker_id)
    return UnregisterBrokerResponse()


def error_response(
    request: UnregisterBrokerRequest, error: ApiError, call: Call
) -> UnregisterBrokerResponse:
    return UnregisterBrokerResponse(0, error.code, error.message)


HANDLER = ApiHandler[UnregisterBrokerRequest, UnregisterBrokerResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER), is_audited=always
)

"""UnregisterBroker removes a broker from the cluster's metadata."""

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, code_and_message, in_task
from kbroker.controller.administration import ClusterAdministration
from kbroker.protocol.messages.unregister_broker import (
    UnregisterBrokerRequest,
    UnregisterBrokerResponse,
)
from kbroker.security.acls import Operation


@in_task
async def handle(request: UnregisterBrokerRequest, call: Call) -> UnregisterBrokerResponse:
    await ClusterAdministration(call.controller, call.config).unregister(request.broker_id)
    return UnregisterBrokerResponse()


HANDLER = ApiHandler[UnregisterBrokerRequest, UnregisterBrokerResponse](
    handle,
    code_and_message(UnregisterBrokerResponse),
    acl=on_cluster(Operation.ALTER),
    is_audited=always,
)

"""The two APIs by which other nodes reach the leader of `_schemas`."""

from kbroker.api.call import Call, CallContext
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.extensions.registry.topic import read_log
from kbroker.extensions.registry.writer import SchemaWriter
from kbroker.protocol.messages.change_schemas import ChangeSchemasRequest, ChangeSchemasResponse
from kbroker.protocol.messages.read_schema_log import ReadSchemaLogRequest, ReadSchemaLogResponse
from kbroker.security.acls import Operation, Resource


def _from_broker(_: object, call: Call) -> None:
    """The node that forwards a command has checked its user's ACLs."""
    call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    if call.peer.listener_name != call.config.peer_listener or call.authorizer.via:
        raise call.authorizer.denial(Operation.CLUSTER_ACTION, Resource.CLUSTER)


READ_HANDLER = ApiHandler[ReadSchemaLogRequest, ReadSchemaLogResponse](
    lambda request, call: read_log(call.replicas, request),
    code_and_message(ReadSchemaLogResponse),
    acl=_from_broker,
)


def change_handler(writer: SchemaWriter) -> ApiHandler[ChangeSchemasRequest, ChangeSchemasResponse]:
    def handle(request: ChangeSchemasRequest, call: CallContext) -> Outcome[ChangeSchemasResponse]:
        return call.defer(writer.change(request))

    return ApiHandler(handle, code_and_message(ChangeSchemasResponse), acl=_from_broker)

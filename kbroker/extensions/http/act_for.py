"""ActFor, by which the HTTP API serves a user on any broker."""

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import CallContext
from kbroker.api.handler import ApiHandler, code_and_message
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.act_for import ActForRequest, ActForResponse
from kbroker.security.acls import Operation, Resource


def handle(request: ActForRequest, call: CallContext) -> ActForResponse:
    if call.authorizer.is_checked or call.authorizer.via:
        code = call.authorizer.denial(Operation.ALL, Resource.CLUSTER).code
        raise ApiError(code, "Only a super user may act for another, and only once.")
    call.authorizer.act_for(request.user, request.host)
    return ActForResponse()


HANDLER = ApiHandler[ActForRequest, ActForResponse](
    handle, code_and_message(ActForResponse), acl=checked_by_handler
)

"""ActFor, by which the HTTP API serves a user on any broker."""

from kbroker.api.call import Call
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.act_for import ActForRequest, ActForResponse
from kbroker.security.acls import Operation, Resource


def handle(request: ActForRequest, call: Call) -> ActForResponse:
    if call.access.is_checked or call.access.via:
        code = call.access.denial(Operation.ALL, Resource.CLUSTER).code
        raise RefusalError(code, "Only a super user may act for another, and only once.")
    call.access.act_for(request.user, request.host)
    return ActForResponse()


def refuse(request: ActForRequest, refusal: RefusalError, call: Call) -> ActForResponse:
    return ActForResponse(refusal.code, refusal.message)

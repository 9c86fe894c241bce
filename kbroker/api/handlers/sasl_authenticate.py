"""SaslAuthenticate carries one step of a SASL exchange (KIP-152)."""

from kbroker.api.acl_rules import open_to_all
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message, in_task
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.sasl_authenticate import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
)


@in_task
async def handle(request: SaslAuthenticateRequest, call: Call) -> SaslAuthenticateResponse:
    if not (call.authenticator and call.authenticator.awaits_token):
        raise ApiError(Error.ILLEGAL_SASL_STATE, "No login is under way.")
    return SaslAuthenticateResponse(
        Error.NONE, "", *await call.authenticator.answer(request.auth_bytes)
    )


HANDLER = ApiHandler[SaslAuthenticateRequest, SaslAuthenticateResponse](
    handle, code_and_message(SaslAuthenticateResponse), acl=open_to_all
)

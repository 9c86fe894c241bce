"""SaslAuthenticate."""

from kbroker.api.call import Call
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.sasl_authenticate import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
)


async def handle(request: SaslAuthenticateRequest, call: Call) -> SaslAuthenticateResponse:
    if not (call.gate and call.gate.awaits_token):
        raise RefusalError(Error.ILLEGAL_SASL_STATE, "No login is under way.")
    return SaslAuthenticateResponse(Error.NONE, "", *await call.gate.answer(request.auth_bytes))


def refuse(
    request: SaslAuthenticateRequest, refusal: RefusalError, call: Call
) -> SaslAuthenticateResponse:
    return SaslAuthenticateResponse(refusal.code, refusal.message)

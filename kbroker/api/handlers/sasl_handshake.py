"""SaslHandshake."""

from kbroker.api.call import Call
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse


def handle(request: SaslHandshakeRequest, call: Call) -> SaslHandshakeResponse:
    if not (call.authenticator and call.authenticator.mechanisms):
        raise ApiError(Error.ILLEGAL_SASL_STATE)
    call.authenticator.choose(request.mechanism, is_bare=call.version == 0)
    return SaslHandshakeResponse(Error.NONE, call.authenticator.mechanisms)


def refuse(request: SaslHandshakeRequest, refusal: ApiError, call: Call) -> SaslHandshakeResponse:
    return SaslHandshakeResponse(
        refusal.code, call.authenticator.mechanisms if call.authenticator else []
    )

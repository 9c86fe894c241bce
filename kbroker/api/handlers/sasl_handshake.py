"""SaslHandshake chooses the connection's SASL mechanism (KIP-43)."""

from kbroker.api.acl_rules import open_to_all
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse


def handle(request: SaslHandshakeRequest, call: Call) -> SaslHandshakeResponse:
    if not (call.authenticator and call.authenticator.mechanisms):
        raise ApiError(Error.ILLEGAL_SASL_STATE)
    call.authenticator.choose(request.mechanism, is_bare=call.version == 0)
    return SaslHandshakeResponse(Error.NONE, call.authenticator.mechanisms)


def error_response(
    request: SaslHandshakeRequest, error: ApiError, call: Call
) -> SaslHandshakeResponse:
    return SaslHandshakeResponse(
        error.code, call.authenticator.mechanisms if call.authenticator else []
    )


HANDLER = ApiHandler[SaslHandshakeRequest, SaslHandshakeResponse](
    handle, error_response, acl=open_to_all
)

"""SaslHandshake."""

from kbroker.api.call import Call
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse


def handle(request: SaslHandshakeRequest, call: Call) -> SaslHandshakeResponse:
    if not (call.gate and call.gate.mechanisms):
        raise RefusalError(Error.ILLEGAL_SASL_STATE)
    call.gate.choose(request.mechanism, is_bare=call.version == 0)
    return SaslHandshakeResponse(Error.NONE, call.gate.mechanisms)


def refuse(
    request: SaslHandshakeRequest, refusal: RefusalError, call: Call
) -> SaslHandshakeResponse:
    return SaslHandshakeResponse(refusal.code, call.gate.mechanisms if call.gate else [])
